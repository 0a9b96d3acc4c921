// A matrix's rows as float32.
#pragma once

#include <algorithm>
#include <bit>
#include <memory>
#include <span>
#include <vector>

#include "core/tensor/quant_blocks.h"

namespace qwenrt {

// The columns stay in their stored order.
inline std::vector<float> read_floats(const MatrixSource& source, int first_row, int count) {
    const auto stored = std::make_unique_for_overwrite<std::byte[]>(count * source.shape.row_bytes());
    source.read_rows(first_row, count, stored.get());
    std::vector<float> values(std::size_t{1} * count * source.shape.columns);
    decode_values(source.shape.type, stored.get(), values);
    return values;
}

// As integers the comparison vectorizes, and a NaN comes out on top.
inline float largest_magnitude(std::span<const float> values) {
    std::int32_t largest = 0;
    for (const float value : values) largest = std::max(largest, std::bit_cast<std::int32_t>(value) & INT32_MAX);
    return std::bit_cast<float>(largest);
}

}  // namespace qwenrt
