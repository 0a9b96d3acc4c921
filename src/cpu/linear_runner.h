#pragma once

#include <cstdint>
#include <vector>

#include "core/backend/host_weights.h"
#include "core/base/platform/pages.h"
#include "cpu/kernels.h"
#include "cpu/thread_pool.h"

namespace qwenrt::cpu {

// Spreads a fused product over the threads: first the tokens' inputs, then the strips.
class LinearRunner {
public:
    LinearRunner(const DeviceShape& shape, const Kernels& kernels, ThreadPool& pool);

    static std::uint64_t scratch_bytes(const DeviceShape& shape);

    // `in` is [tokens][the weights' columns] and `out` is [tokens][their outputs].
    void run(const float* in, int tokens, const HostLinear& weights, float* out);

private:
    void prepare_inputs(const float* in, int tokens, const HostLinear& weights);

    const Kernels& kernels_;
    ThreadPool& pool_;
    Pages memory_;
    Pages gathered_;              // a row for each thread, in the order of the weights' columns
    std::vector<Inputs> inputs_;  // of each part; parts that want the same form share it
};

}  // namespace qwenrt::cpu
