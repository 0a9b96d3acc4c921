#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/backend/host_weights.h"
#include "core/base/platform/pages.h"
#include "cpu/kernels.h"
#include "cpu/thread_pool.h"

namespace qwenrt::cpu {

// Most tokens in one task. More would push the inputs out of L2; fewer would unpack the weights more often.
inline constexpr int task_tokens = 256;

// Enough for a product's inputs in any form.
inline std::size_t form_bytes(int tokens, int columns) {
    return sizeof(float) * tokens * round_up(columns, slab_columns);
}

// What the weights' RMSNorm multiplies the row by; 1 without one.
float norm_factor(const Kernels& kernels, const HostLinear& weights, const float* row);

// One task: the strip_rows outputs at `strip`, of up to task_tokens tokens. `inputs` are by part, and `out` is the
// place of the first token's first output.
void multiply_strip(const Kernels& kernels, const HostLinear& weights, int strip, std::span<const Inputs> inputs,
                    int first_token, int tokens, float* out, std::size_t out_stride);

// Prepares a strip's outputs, [tokens][strip_rows], while they are in L1: they are one chunk of the next inputs.
void pass_on(const float* outputs, int tokens, const ProductKernels& form, const Inputs& next, int strip,
             int first_token);

// The product that is to run next.
struct NextProduct {
    const HostLinear* weights = nullptr;
    bool takes_outputs = false;  // and nothing else reads them
};

// Spreads a fused product over the threads: first the tokens' inputs, then the strips.
class LinearRunner {
public:
    LinearRunner(const DeviceShape& shape, const Kernels& kernels, ThreadPool& pool);

    static std::uint64_t scratch_bytes(const DeviceShape& shape);

    // `in` is [tokens][the weights' columns] and `out` is [tokens][their outputs]. It may stay unwritten if
    // `next` takes them.
    void run(const float* in, int tokens, const HostLinear& weights, float* out, NextProduct next = {});

private:
    void prepare_inputs(const float* in, int tokens, const HostLinear& weights);

    const Kernels& kernels_;
    ThreadPool& pool_;
    Pages memory_;
    Pages gathered_;              // a row for each thread, in the order of the weights' columns
    std::vector<Inputs> inputs_;  // of each part; parts that want the same form share it
    Pages passed_;                // inputs that the last product has prepared
    const HostLinear* passed_to_ = nullptr;
};

}  // namespace qwenrt::cpu
