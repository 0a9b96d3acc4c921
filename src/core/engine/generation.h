// A task that continues a prompt.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/engine/constraint.h"
#include "core/engine/draft_odds.h"
#include "core/engine/ngram_drafter.h"
#include "core/engine/sampler.h"
#include "core/engine/task.h"
#include "core/text/output_parser.h"
#include "qwenrt/engine.h"

namespace qwenrt {

class Generation final : public Task {
public:
    // Throws invalid_argument or context_full.
    Generation(const Model& model, std::vector<Token> prompt, const GenerateOptions& options, PieceCallback on_piece);

    void add_outputs(Batch& batch, const Segment& segment) override;
    void fill_masks() override;
    int consume(const Segment& segment, std::span<const RowResult> results, Clock::time_point step_start) override;
    void deliver() override;
    void finish(FinishReason reason) noexcept override;
    Result take_result() noexcept override;

    [[nodiscard]] int tokens_left() const { return max_size_ - size(); }
    // The most draft tokens that it has a use for.
    [[nodiscard]] int draft_room() const { return speculates_ ? std::min(tokens_left() - 1, most_draft_tokens()) : 0; }
    // What to ask of a drafting network with so many rows of logits, for the token after the draft so far.
    RowQuery draft_query(int rows);
    // The token that this request would sample, were those the model's own candidates.
    std::optional<DraftToken> pick_draft(const Candidates& candidates);
    // Whether revise_draft() will have no use for the draft.
    [[nodiscard]] bool grammar_dictates_draft() const { return constraint_ && constraint_->dictates(); }
    void revise_draft(int most);

    NgramDrafter ngrams;
    DraftOdds odds;

private:
    struct Rate {
        int tokens = 0;
        Clock::duration time{};

        void add(int count, Clock::time_point start);
        [[nodiscard]] double per_second() const;
    };

    [[nodiscard]] bool wants_tokens() const { return size() < max_size_; }
    void constrain(const GenerateOptions& options);
    [[nodiscard]] bool is_constrained() const {
        return constraint_ && constraint_->phase() != Constraint::Phase::reasoning;
    }
    void score_prompt(std::span<const RowResult> results);
    [[nodiscard]] std::optional<ScoredToken> score(const RowResult& result, Token token) const;
    int sample(std::span<const RowResult> results);
    void accept(ScoredToken token, bool was_speculated);
    void append(ScoredToken token);
    void close_reasoning();

    std::vector<Token> end_tokens_;
    Sampler sampler_;
    std::vector<RowQuery> queries_;  // of this step's rows that are sampled
    bool speculates_;
    OutputParser output_;
    std::optional<Constraint> constraint_;
    PieceCallback on_piece_;
    std::function<void(const PrefillProgress&)> on_prefill_;
    std::optional<PrefillProgress> undelivered_progress_;
    int max_size_ = 0;  // tokens, with the prompt
    std::optional<int> reasoning_budget_;
    std::optional<int> logprobs_;
    std::shared_ptr<const void> cache_group_;  // so that it lasts while this has pages
    Clock::time_point submitted_ = Clock::now();
    Rate prefill_;
    Rate decode_;
};

}  // namespace qwenrt
