// Timing one test, by llama-bench's method.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "qwenrt/engine.h"

namespace qwenrt::tools {

// Each sequence reads `prompt` tokens and then generates `generated`, after `depth` tokens that are already cached.
struct Test {
    int prompt = 0;
    int generated = 0;
    int depth = 0;
    int sequences = 1;

    [[nodiscard]] int timed_tokens() const { return sequences * (prompt + generated); }
    [[nodiscard]] std::int64_t context() const;
    [[nodiscard]] std::int64_t cache_tokens() const;
};

struct Samples {
    std::vector<std::int64_t> nanoseconds;  // of each repetition
    std::vector<OperationTime> profile;     // of all repetitions together
};

// Throws on non-finite logits.
Samples measure(Engine& engine, const Test& test, int repetitions, bool warm_up);

// The least that the timed part must do.
struct Work {
    double bytes = 0;       // weights and cached keys and values, read once in each step
    double operations = 0;  // multiplications and additions in the products and in attention
    double seconds = 0;     // with each step at the ceiling that binds it; 0 without ceilings
};
Work least_work(const ModelInfo& model, const Test& test, const ModelOptions& options,
                const std::optional<Ceilings>& ceilings);

}  // namespace qwenrt::tools
