// How well a model predicts a text, and how far it is from a baseline.
#pragma once

#include <cstdint>
#include <span>

#include "qwenrt/engine.h"

namespace qwenrt::tools {

// Sums over the positions scored so far, in nats.
struct Scores {
    std::int64_t positions = 0;
    double loss = 0;
    double baseline_loss = 0;
    double divergence = 0;  // KL(baseline || model)
    double largest_divergence = 0;
    std::int64_t same_top = 0;
};

// Adds the predictions that `window` makes from position `skipped` on. `baseline` may be null.
void score_window(Engine& engine, Engine* baseline, std::span<const Token> window, int skipped, Scores& scores);

}  // namespace qwenrt::tools
