// From logits to a token, in transformers' order: repetition penalty, temperature, top-k, top-p, min-p.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/backend/row_query.h"
#include "core/engine/row_probabilities.h"
#include "qwenrt/model.h"

namespace qwenrt {

// Fills the empty fields of `wanted` from `recommended`, and an empty seed at random. Throws invalid_argument.
Sampling resolve_sampling(const Sampling& wanted, const Sampling& recommended);

// Samples for one sequence. A draw depends only on the logits, the seed and the position.
class Sampler {
public:
    // `sampling` is resolved. `banned` is in ascending order.
    Sampler(const Sampling& sampling, int real_tokens, std::span<const Token> banned);

    // Takes in the tokens that `sequence` has gained since the last call. Row r then follows r tokens of the draft.
    void observe(std::span<const Token> sequence, std::span<const Token> draft = {});
    // Valid until observe().
    [[nodiscard]] RowQuery query(int row = 0) const;
    // From the result of that query. Nothing if a logit is not finite.
    [[nodiscard]] std::optional<Token> pick(const RowResult& result, int row = 0);

    [[nodiscard]] int real_tokens() const { return real_tokens_; }

private:
    void penalize(Token token);
    [[nodiscard]] Token pick_among(std::span<const Candidate> candidates, int row) const;
    [[nodiscard]] Token pick_from_row(std::span<const float> logits, Candidate best, int row);
    [[nodiscard]] double uniform(int row) const;

    int top_k_;    // 0 is off
    float scale_;  // from a difference of logits to halvings of probability
    float top_p_;
    float min_p_;
    float repeat_penalty_;
    std::uint64_t seed_;
    int real_tokens_;
    std::vector<TokenBias> bias_;
    std::size_t position_ = 0;
    std::vector<bool> is_penalized_;  // [real tokens]; empty without a penalty
    std::vector<Token> penalized_;
    std::vector<std::size_t> penalized_counts_{0};  // by row
    // Only without top-k.
    std::vector<float> adjusted_;
    RowProbabilities weights_;
};

}  // namespace qwenrt
