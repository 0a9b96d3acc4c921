// A tier's file includes this, opens a target region, defines the vector type, and includes the generic kernels.
// Everything shared is included here, outside the region, and everything inside has internal linkage. The linker
// therefore cannot keep an AVX-512 copy of a function that other tiers call, as it may with per-file -m flags.
#pragma once

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <numbers>
#include <type_traits>
#include <utility>

#include "core/base/platform/target_region.h"
#include "core/tensor/grid_entries.h"
#include "core/tensor/grids.h"
#include "cpu/kernels.h"

#define QWENRT_UNROLL _Pragma("GCC unroll 16")
