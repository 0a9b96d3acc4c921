// From logits to a token, in transformers' order: repetition penalty, temperature, top-k, top-p, min-p.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "core/backend/batch.h"
#include "core/engine/row_probabilities.h"
#include "qwenrt/model.h"

namespace qwenrt {

// Fills the empty fields of `wanted` from `recommended`, and an empty seed at random. Throws invalid_argument.
Sampling resolve_sampling(const Sampling& wanted, const Sampling& recommended);

// Samples for one sequence. A draw depends only on the logits, the seed and the position.
class Sampler {
public:
    // `sampling` is resolved. `banned` must outlive the sampler.
    Sampler(const Sampling& sampling, int real_tokens, std::span<const Token> banned);

    // Takes in the tokens that `sequence` has gained since the last call.
    void observe(std::span<const Token> sequence);
    // Valid until observe(). With a count, pick from its candidates; without one, from the raw row.
    // It serves drafted rows too: a draft only repeats tokens of the sequence, so it adds no penalty.
    [[nodiscard]] CandidateQuery query() const;

    // The token that follows the sequence and `row` drafted tokens, or nothing if a logit is not finite.
    [[nodiscard]] std::optional<Token> pick(const Candidates& candidates, int row = 0) const;
    [[nodiscard]] std::optional<Token> pick(std::span<const float> logits, int row = 0);

private:
    [[nodiscard]] double uniform(int row) const;

    int top_k_;    // 0 is off
    float scale_;  // from a difference of logits to halvings of probability
    float top_p_;
    float min_p_;
    float repeat_penalty_;
    std::uint64_t seed_;
    int real_tokens_;
    std::span<const Token> banned_;
    std::size_t position_ = 0;
    std::vector<bool> is_penalized_;  // [real tokens]; empty without a penalty
    std::vector<Token> penalized_;
    RowProbabilities weights_;  // only without top-k
};

}  // namespace qwenrt
