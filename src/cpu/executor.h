#pragma once

#include <cstdint>
#include <memory>

#include "core/backend/backend.h"
#include "cpu/kernels.h"

namespace qwenrt::cpu {

// The arguments outlive the executor. It borrows the threads of a neighbour that has as many.
std::unique_ptr<Executor> make_executor(const DeviceShape& shape, const Rope& rope, const Kernels& kernels, int threads,
                                        Executor* neighbour = nullptr);

std::uint64_t executor_scratch_bytes(const DeviceShape& shape);

}  // namespace qwenrt::cpu
