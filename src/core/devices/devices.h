// Which devices can be used, why the others cannot, and what the environment asks for.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/devices/backends.h"
#include "qwenrt/device.h"

namespace qwenrt {

// QWENRT_DEVICE and QWENRT_ISA; automatic when unset.
Device device_from_environment();
Isa isa_from_environment();

// An entry for each GPU by ordinal, or a lone "cuda" that says why there is none. `visible` is CUDA_VISIBLE_DEVICES.
std::vector<DeviceInfo> diagnose_gpus(const GpuSurvey& survey, const std::optional<std::string>& visible);
// The same for this machine. Touches the driver.
std::vector<DeviceInfo> list_gpus();

// Left free for the driver's graphs, cuBLAS and the desktop.
std::uint64_t gpu_margin(std::uint64_t total_bytes);

std::string gpu_name(int ordinal);
// "512 MiB", "3.71 GiB".
std::string size_text(std::uint64_t bytes);

}  // namespace qwenrt
