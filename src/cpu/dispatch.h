#pragma once

#include <memory>

#include "cpu/kernels.h"
#include "qwenrt/device.h"

namespace qwenrt::cpu {

// Throws `device` for a tier that the machine lacks.
Kernels kernels_for(Isa isa);

// The backend over any table of kernels.
std::unique_ptr<Backend> make_backend(const DeviceShape& shape, const Rope& rope, const Kernels& kernels, int threads);

}  // namespace qwenrt::cpu
