// From logits to a token, in transformers' order: penalties and biases, temperature, top-k, top-p, min-p.
// Another order goes through a SamplerChain.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "core/engine/logit_adjuster.h"
#include "core/engine/row_probabilities.h"
#include "core/engine/sampler_chain.h"
#include "core/engine/sampling_options.h"

namespace qwenrt {

// Samples for one sequence. A draw depends only on the logits, the seed and the position.
class Sampler {
public:
    // `sampling` is resolved. Each `choice` has a stream of draws of its own.
    Sampler(const Sampling& sampling, int real_tokens, const std::map<Token, float>& bias, int choice = 0,
            const DryPenalty& dry = {}, const std::optional<std::vector<SamplerStep>>& order = {});

    // As LogitAdjuster's.
    void observe(std::span<const Token> sequence, std::span<const Token> draft = {}) {
        adjuster_.observe(sequence, draft);
        if (chain_) chain_->observe(sequence, draft);
    }
    // For the row after so many draft tokens. Valid until observe().
    [[nodiscard]] RowQuery query(int row = 0) const;
    // From the result of that query, to which the caller may have added a mask. Nothing if a logit is not finite.
    // Throws invalid_argument if no token is left.
    [[nodiscard]] std::optional<Token> pick(RowQuery query, const RowResult& result, int row = 0);

    // As query(), for a drafting network with only so many rows of logits.
    RowQuery draft_query(int row, int rows);
    // From that network's candidates, with the draw that the row itself will have: the more alike the networks, the
    // more often it is the same token. The weight is its probability at temperature 1.
    [[nodiscard]] Weighted pick_draft(std::span<const Candidate> candidates, int row) const;

private:
    Sampler(const Sampling& sampling, const SamplerPlan& plan, int real_tokens, const std::map<Token, float>& bias,
            int choice, const DryPenalty& dry);

    [[nodiscard]] Token pick_among(std::span<const Candidate> candidates, int row) const;
    [[nodiscard]] Token pick_from_row(const RowQuery& query, std::span<const float> logits, Candidate best, int row);
    [[nodiscard]] double uniform(int row) const;

    int top_k_;    // 0 is off
    float scale_;  // from a difference of logits to halvings of probability
    float top_p_;
    float min_p_;
    std::uint64_t seed_;
    LogitAdjuster adjuster_;
    std::optional<SamplerChain> chain_;
    std::vector<Token> draft_penalized_;
    // Only without top-k.
    std::vector<float> adjusted_;
    RowProbabilities weights_;
};

}  // namespace qwenrt
