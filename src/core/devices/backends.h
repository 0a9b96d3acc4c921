// The one place that names the concrete backends.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/backend/backend.h"
#include "cuda/cuda_backend.h"
#include "qwenrt/device.h"

namespace qwenrt {

using Gpu = cuda::Gpu;
using GpuSurvey = cuda::Survey;

inline constexpr int max_threads = 1024;

// The best tier for `automatic`. Throws device for one that this processor lacks.
Isa usable_isa(Isa wanted);
std::string describe_cpu(Isa isa);
Footprint cpu_footprint();
std::unique_ptr<Backend> make_cpu_backend(const DeviceShape& shape, const Rope& rope, Isa isa, int threads);

// Touches the driver.
GpuSurvey survey_gpus();
bool gpu_misses_cublas(int ordinal, TensorType type);
Footprint gpu_footprint();
// `weight_bytes` are reserved in one piece.
std::unique_ptr<Backend> make_gpu_backend(const DeviceShape& shape, const Rope& rope, int ordinal, int threads,
                                          std::uint64_t weight_bytes = 0);

}  // namespace qwenrt
