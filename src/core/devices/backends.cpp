#include "core/devices/backends.h"

#include <fmt/core.h>

#include "core/base/platform/host.h"
#include "cpu/cpu_backend.h"

namespace qwenrt {

Isa usable_isa(Isa wanted) { return cpu::usable_isa(wanted); }

std::string describe_cpu(Isa isa) { return fmt::format("{}, {}", processor_name(), cpu::isa_name(isa)); }

Footprint cpu_footprint() { return cpu::footprint(); }

std::unique_ptr<Backend> make_cpu_backend(const DeviceShape& shape, const Rope& rope, Isa isa, int threads) {
    return cpu::make_backend(shape, rope, isa, threads);
}

GpuSurvey survey_gpus() { return cuda::survey(); }

bool gpu_misses_cublas(int ordinal, TensorType type) { return cuda::misses_cublas(ordinal, type); }

Footprint gpu_footprint() { return cuda::footprint(); }

std::unique_ptr<Backend> make_gpu_backend(const DeviceShape& shape, const Rope& rope, int ordinal, int threads,
                                          std::uint64_t weight_bytes) {
    return cuda::make_backend(shape, rope, ordinal, threads, {.weight_bytes = weight_bytes});
}

}  // namespace qwenrt
