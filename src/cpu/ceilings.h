#pragma once

#include <span>

#include "core/backend/backend.h"
#include "cpu/kernels.h"

namespace qwenrt::cpu {

// `weights` are the CPU backend's own. Reading them, and no buffer made for the purpose, takes no further memory.
Ceilings measure_ceilings(std::span<const Linear* const> weights, const Kernels& kernels, int threads);

}  // namespace qwenrt::cpu
