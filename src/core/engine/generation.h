// One generation, from its prompt to its result.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/engine/ngram_drafter.h"
#include "core/engine/sampler.h"
#include "core/engine/sequence.h"
#include "core/text/output_parser.h"
#include "qwenrt/engine.h"

namespace qwenrt {

using Clock = std::chrono::steady_clock;

// Throws invalid_argument if there is no token, or one that the model has no row for.
void check_tokens(const Model& model, std::span<const Token> tokens);

// Most tokens of one request. The cache may have room for more than the model was trained for.
int context_of_request(const Model& model);
// For the end of a context_full error.
std::string context_remedy(const Model& model);

class Generation : public Sequence {
public:
    // `model` must outlive the request. Throws invalid_argument or context_full.
    Generation(RequestId id, const Model& model, std::vector<Token> prompt, const GenerateOptions& options,
               PieceCallback on_piece);

    [[nodiscard]] RequestId id() const { return id_; }
    [[nodiscard]] bool wants_tokens() const { return size() < max_size_; }
    [[nodiscard]] bool finished() const { return finished_; }
    Sampler& sampler() { return sampler_; }
    // What sampling needs of a row's logits. Log-probabilities need them all.
    [[nodiscard]] CandidateQuery query() const;
    // As Sampler::pick(), with the log-probabilities that were asked for.
    std::optional<ScoredToken> pick(std::span<const float> logits, int row);

    // Draft tokens, as NgramDrafter::propose() makes them.
    std::vector<Token> draft(int most, double row_cost);

    // Counts a step in which `segment` was this request's share. It comes before the step's token is accepted.
    void record_step(const Segment& segment, Clock::duration time);
    // Appends a sampled token, and any that the reasoning budget then forces. A speculated one came from a drafted row.
    void accept(ScoredToken token, bool was_speculated);
    void finish(FinishReason reason) noexcept;
    // Text that was held back is dropped, since the failure may have left a gap before it.
    void finish(const Error& error) noexcept;
    // Runs the caller's callback, which may throw anything.
    void stream() { output_.stream(on_piece_); }
    Result take_result() noexcept;

private:
    struct Rate {
        int tokens = 0;
        Clock::duration time{};

        [[nodiscard]] double per_second() const;
    };

    void append(ScoredToken token);
    void close_reasoning();

    RequestId id_;
    const Tokenizer& tokenizer_;
    std::vector<Token> end_tokens_;
    Sampler sampler_;
    std::optional<NgramDrafter> drafter_;
    OutputParser output_;
    PieceCallback on_piece_;
    int max_size_ = 0;  // tokens, with the prompt
    std::optional<int> reasoning_budget_;
    std::optional<int> logprobs_;
    bool finished_ = false;
    Result result_;
    Clock::time_point submitted_ = Clock::now();
    Rate prefill_;
    Rate decode_;
};

}  // namespace qwenrt
