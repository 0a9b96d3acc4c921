// Sampling steps in an order of the caller's, applied one by one on the host.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/engine/logit_adjuster.h"
#include "core/engine/row_probabilities.h"

namespace qwenrt {

// What is left to do once steps that are off have been dropped.
struct SamplerPlan {
    // `sampling` is resolved. Throws invalid_argument if a step comes twice.
    SamplerPlan(const Sampling& sampling, const DryPenalty& dry, const std::optional<std::vector<SamplerStep>>& order);

    // For the row's query and the default order. What the order leaves out, or `steps` does, is off here.
    Sampling usual;
    bool has_early_dry = false;
    std::vector<SamplerStep> steps;  // empty where the order is the default one
};

class SamplerChain {
public:
    SamplerChain(std::vector<SamplerStep> steps, const Sampling& sampling, int real_tokens, const DryPenalty& dry);

    // How many of the best tokens can be left at the end; 0 is all.
    [[nodiscard]] int candidates_needed() const;
    // As LogitAdjuster's.
    void observe(std::span<const Token> sequence, std::span<const Token> draft);
    // The weights of the tokens that the steps leave, by rising token.
    [[nodiscard]] std::vector<Weighted> apply(std::vector<Candidate> candidates, int row) const;

private:
    std::vector<SamplerStep> steps_;
    Sampling sampling_;
    LogitAdjuster penalties_;
    LogitAdjuster dry_;
};

}  // namespace qwenrt
