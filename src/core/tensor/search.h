// Choosing the scales and codes of blocks.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/tensor/tensor.h"

namespace qwenrt {

// Each row is a lane of a vector, and lanes never meet. So neither the vectors' width nor a row's neighbours can
// change its result.
inline constexpr int tile_rows = 16;

template <class T>
using ForEachRow = std::array<T, tile_rows>;

// No scale or minimum for weights up to this magnitude overflows float16.
inline constexpr float largest_weight = 16384;

// One block of each row. The results are QuantBlock's fields.
struct alignas(64) Tile {
    std::array<ForEachRow<float>, 256> weights;

    std::array<ForEachRow<std::uint32_t>, 64> codes;  // four to a word
    std::array<ForEachRow<float>, 16> group_scales;
    std::array<ForEachRow<float>, 8> group_minimums;
    ForEachRow<float> scale, minimum;  // exact in float16
};

// `importance` is positive, and weighs each column's squared error.
using Search = void (*)(const TypeTraits& type, const float* importance, Tile& tile);

// One for each vector width that this machine runs, the fastest last. They give the same results.
std::vector<Search> searches();

}  // namespace qwenrt
