// Sampling weights: each token's probability over the likeliest one's.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <optional>
#include <span>
#include <vector>

#include "qwenrt/common.h"

namespace qwenrt {

struct Weighted {
    Token token;
    float weight;
};

// 2^-|x| to a few parts in ten million, and 0 from 127 on. Unlike std::exp2 it vectorizes, and is the same everywhere.
inline float exp2_negative(float x) {
    const float times = std::bit_cast<float>(std::min(std::bit_cast<int>(std::abs(x)), std::bit_cast<int>(127.0F)));
    const int whole = static_cast<int>(times + 0.5F);  // NOLINT(bugprone-incorrect-roundings): either neighbour serves
    const float r = (static_cast<float>(whole) - times) * std::numbers::ln2_v<float>;
    float series = 1.0F / 720;
    for (const float coefficient : {1.0F / 120, 1.0F / 24, 1.0F / 6, 1.0F / 2, 1.0F, 1.0F})
        series = series * r + coefficient;
    return series * std::bit_cast<float>((127 - whole) << 23);
}

double mass(std::span<const Weighted> tokens);
// Keeps the fewest of the heaviest tokens that weigh `wanted`, in their order.
void keep_nucleus(std::vector<Weighted>& tokens, double wanted);

// The weights of a whole vocabulary. Sums over blocks of them let a search skip nearly all.
class RowProbabilities {
public:
    // `scale` turns a logit's distance from `best` into halvings.
    void assign(std::span<const float> logits, float best, float scale);
    void set(Token token, float weight) { weights_[token] = weight; }
    // Returns the total. It comes after the last change, and before the searches.
    double add_up();

    // The token at which the running sum passes `target`; nothing if rounding kept it below.
    [[nodiscard]] std::optional<Token> token_at(double target) const;
    // `lightest` is above 0.
    [[nodiscard]] std::vector<Weighted> at_least(float lightest) const;

private:
    std::vector<float> weights_;  // padded with zeros to whole blocks
    std::vector<double> block_sums_;
};

}  // namespace qwenrt
