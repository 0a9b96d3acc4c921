// What the host makes of a text's last hidden state: a vector, or a score.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "qwenrt/common.h"

namespace qwenrt {

// A `hidden` state is the residual [width], before the final norm. Sums are float64, and in one order.
struct Readout {
    std::vector<float> norm;  // the final one's weights [width]
    float norm_epsilon = 0;
    std::vector<float> labels;       // the head's rows for "yes" and "no" [2, width]; empty if it has none
    std::optional<Token> end_token;  // follows each text that is embedded
    std::string objection;           // why the model's own kind of pooling cannot be done; empty if it can
    bool has_head = true;

    // The first `dimensions` values after the final norm, at length 1. Not finite if the state is not, or is zero.
    [[nodiscard]] std::vector<float> embedding(std::span<const float> hidden, int dimensions) const;
    // The probability of "yes", where "no" is the only other answer. NaN if their logits are not finite.
    [[nodiscard]] float relevance(std::span<const float> hidden) const;
};

}  // namespace qwenrt
