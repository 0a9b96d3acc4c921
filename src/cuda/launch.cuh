#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "cuda/queue.h"

namespace qwenrt::cuda {

struct Grid {
    dim3 blocks;
    int threads = 0;
    std::size_t shared_bytes = 0;
    bool runs_beside_others = false;  // on one multiprocessor, by dependent launch
};

template <class... Parameters, class... Arguments>
void launch(const Queue& queue, void (*kernel)(Parameters...), const Grid& grid, const Arguments&... arguments) {
    constexpr std::size_t default_shared_limit = 48 * 1024;
    if (grid.shared_bytes > default_shared_limit) {
        // Always the GPU's limit, so that no thread lowers what another has just raised.
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, queue.hardware.shared_bytes),
              "raise a kernel's shared memory");
    }
    if (grid.runs_beside_others && queue.hardware.dependent_launch) {
        // They must agree on how much of its L1 is shared memory.
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, 100),
              "set a kernel's share of L1");
    }
    cudaLaunchAttribute overlap{};
    overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    overlap.val.programmaticStreamSerializationAllowed = 1;

    cudaLaunchConfig_t config{};
    config.gridDim = grid.blocks;
    config.blockDim = dim3(grid.threads);
    config.dynamicSmemBytes = grid.shared_bytes;
    config.stream = queue.stream;
    config.attrs = &overlap;
    config.numAttrs = queue.overlap ? 1 : 0;
    check(cudaLaunchKernelEx(&config, kernel, arguments...), "launch a kernel");
}

}  // namespace qwenrt::cuda
