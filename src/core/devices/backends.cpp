#include "core/devices/backends.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/base/fail.h"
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

GpuHardware open_gpu(int ordinal, GpuTier wanted) {
    const GpuHardware best = cuda::open_gpu(ordinal);
    if (wanted == GpuTier::automatic) return best;
    if (std::ranges::count(best.tiers(), wanted) > 0) return cuda::open_gpu(ordinal, wanted);
    std::string names;
    for (const GpuTier tier : best.tiers()) names += fmt::format("{}{}", names.empty() ? "" : ", ", tier_name(tier));
    fail(ErrorCode::device, "--gpu-tier is {}, but this build runs cuda:{} on one of {}", tier_name(wanted), ordinal,
         names);
}

GpuHardware hypothetical_gpu(std::uint64_t bytes, GpuTier wanted) {
    return {.tier = wanted == GpuTier::automatic ? GpuTier::bf16 : wanted,
            .expands_prompts = cuda::suits_expanded_prompts("", bytes)};
}

std::string_view tier_name(GpuTier tier) {
    return std::array{"auto", "dp4a", "turing", "ampere", "bf16"}[static_cast<std::size_t>(tier)];
}

std::optional<double> bus_bytes_per_s(const GpuHardware& gpu) {
    return pci_bytes_per_s(cuda::bus_address(gpu.ordinal));
}

bool gpu_misses_cublas(const GpuHardware& gpu, TensorType type) { return cuda::misses_cublas(gpu, type); }

Footprint gpu_footprint(const GpuHardware& gpu) { return cuda::footprint(gpu); }

std::unique_ptr<Backend> make_gpu_backend(const DeviceShape& shape, const Rope& rope, const GpuHardware& gpu,
                                          int threads, std::uint64_t weight_bytes) {
    return cuda::make_backend(shape, rope, gpu, threads, {.weight_bytes = weight_bytes});
}

}  // namespace qwenrt
