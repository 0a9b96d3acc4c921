// Codes that stand for levels, and the grids that some of them come from. Types that differ only in these tables share
// their kernels, and look the tables up by their number.
#pragma once

#include "core/tensor/grid_entries.h"
#include "core/tensor/grids.h"
#include "cuda/kernels/warp.cuh"

namespace qwenrt::cuda {

// As bytes, less `offset`.
constexpr uint4 level_words(const Levels& levels, int offset) {
    const auto word = [&](int index) {
        std::uint32_t bytes = 0;
        for (int i = 0; i < 4; ++i)
            bytes |= std::uint32_t{static_cast<std::uint8_t>(levels[4 * index + i] - offset)} << 8 * i;
        return bytes;
    };
    return {word(0), word(1), word(2), word(3)};
}

inline constexpr auto all_signed_levels = [] {
    std::array<uint4, tensor_types.size()> all{};
    for (const TypeTraits& type : tensor_types)
        all[static_cast<int>(type.type)] = level_words(type.levels, type.offset);
    return all;
}();

__constant__ const auto device_levels = all_signed_levels;
__constant__ const auto device_grids = grids;
// Each lane reads another, which constant memory would do in turns.
__device__ const auto device_grid_entries = grid_entries;

__device__ __forceinline__ const GridFormat& device_grid(TensorType type) { return device_grids[grid_number(type)]; }

// The levels of the four nibbles in one half of a word. A byte permutation reads three bits of each; the fourth chooses
// between two.
__device__ __forceinline__ std::uint32_t look_up_levels(uint4 levels, std::uint32_t nibbles, int half) {
    const std::uint32_t places = (nibbles & 0x77777777) >> (16 * half);
    const std::uint32_t low = __byte_perm(levels.x, levels.y, places);
    const std::uint32_t high = __byte_perm(levels.z, levels.w, places);
    return __byte_perm(low, high, (0x32103210 | (nibbles >> 1 & 0x44444444)) >> (16 * half));
}

// The low nibbles of four bytes, as 16 bits.
__device__ __forceinline__ std::uint32_t to_nibbles(std::uint32_t bytes) {
    return __byte_perm(bytes | bytes >> 4, 0, 0x4420);
}

}  // namespace qwenrt::cuda
