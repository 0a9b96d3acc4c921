#pragma once

#include <memory>

#include "cuda/cuda_backend.h"
#include "cuda/hardware.h"

namespace qwenrt::cuda {

// Allocates the KV cache and all scratch.
std::unique_ptr<Executor> make_executor(const DeviceShape& shape, const Rope& rope, const Hardware& hardware,
                                        const Options& options);

}  // namespace qwenrt::cuda
