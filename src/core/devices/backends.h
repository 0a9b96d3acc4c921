// The one place that names the concrete backends.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/backend/backend.h"
#include "cuda/cuda_backend.h"
#include "qwenrt/device.h"

namespace qwenrt {

using Gpu = cuda::Gpu;
using GpuSurvey = cuda::Survey;
using GpuHardware = cuda::Hardware;

inline constexpr int max_threads = 1024;

// The best tier for `automatic`. Throws device for one that this processor lacks.
Isa usable_isa(Isa wanted);
std::string describe_cpu(Isa isa);
Footprint cpu_footprint();
std::unique_ptr<Backend> make_cpu_backend(const DeviceShape& shape, const Rope& rope, Isa isa, int threads);

// Touches the driver.
GpuSurvey survey_gpus();
// On its best tier for `automatic`. Throws device for one that the GPU lacks.
GpuHardware open_gpu(int ordinal, GpuTier wanted);
// One of sm_80 or later, for a plan.
GpuHardware hypothetical_gpu(std::uint64_t bytes, GpuTier wanted);
std::string_view tier_name(GpuTier tier);
// Empty where the system does not tell.
std::optional<double> bus_bytes_per_s(const GpuHardware& gpu);

bool gpu_misses_cublas(const GpuHardware& gpu, TensorType type);
Footprint gpu_footprint(const GpuHardware& gpu);
// `weight_bytes` are reserved in one piece.
std::unique_ptr<Backend> make_gpu_backend(const DeviceShape& shape, const Rope& rope, const GpuHardware& gpu,
                                          int threads, std::uint64_t weight_bytes = 0);

}  // namespace qwenrt
