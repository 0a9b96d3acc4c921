#include "core/tensor/quant_blocks.h"

#include <algorithm>
#include <cstring>

#include "core/base/numbers.h"
#include "core/tensor/block_readers.h"
#include "core/tensor/grids.h"

namespace qwenrt {
namespace {

using block_readers::load;

// Where a block has its scale. A minimum or zero point follows it.
int scale_position(TensorType type) {
    const bool comes_last = traits(type).group == 16;
    return comes_last ? traits(type).block_bytes - (traits(type).has_minimum ? 4 : 2) : 0;
}

void decode_block(const TypeTraits& type, const QuantBlock& block, float* values) {
    for (int group = 0; group < type.groups(); ++group) {
        const float scale = f16_to_float(block.scale) * block.unit * static_cast<float>(block.group_scales[group]);
        const float minimum =
            type.has_minimum ? f16_to_float(block.minimum) * static_cast<float>(block.group_minimums[group]) : 0;
        for (int i = group * type.group; i < (group + 1) * type.group; ++i) {
            values[i] = scale * (code_value(type, block.codes[i]) - static_cast<float>(type.offset)) + minimum;
        }
    }
}

}  // namespace

float code_value(const TypeTraits& type, std::uint8_t code) {
    if (type.mapping != Mapping::e4m3) return type.has_levels() ? type.levels[code] : code;
    // Its fields are those of a float16 that is 256 times smaller, subnormals too.
    return f16_to_float(static_cast<std::uint16_t>((code & 0x80) << 8 | (code & 0x7f) << 7)) * 256;
}

void unpack_block(TensorType type, const std::byte* stored, QuantBlock& block) {
    block_readers::unpack(type, stored, block);
}

std::uint16_t negated_zero_point(const TypeTraits& type, const QuantBlock& block) {
    return float_to_f16(static_cast<float>(block.group_minimums[0] - type.offset));
}

void scale_block(TensorType type, float deviation, float centring, std::byte* stored) {
    const TypeTraits& layout = traits(type);
    // Random group scales are signed, unless there is a minimum.
    const auto group_range = static_cast<float>(1 << layout.group_bits);
    const float group_scale = layout.group_bits == 0 ? 1 : group_range / (layout.has_minimum ? 1.75F : 3.5F);
    const auto code_range = static_cast<float>(layout.has_levels() ? 2 * layout.offset : 1 << layout.bits);
    const float scale = deviation / (group_scale * code_range / 3.5F);
    if (layout.has_grid()) return set_grid_scale(type, float_to_f16(scale / grid_of(type).unit), stored);
    if (type == TensorType::mxfp4) {
        stored[0] = static_cast<std::byte>((std::bit_cast<std::uint32_t>(scale) >> 23 & 0xff) + 1);
        if (scale == 0) std::fill_n(stored + 1, layout.block / 2, std::byte{});
        return;
    }
    if (type == TensorType::fp8) {
        std::memcpy(stored, &scale, sizeof scale);
        return;
    }
    const float middle = centring * code_range / 2;
    const std::uint16_t minimum = float_to_f16(scale * (layout.group_bits > 0 ? middle : -middle));
    const std::array words{float_to_f16(scale), layout.has_zero_point() ? static_cast<std::uint16_t>(middle) : minimum};
    std::memcpy(stored + scale_position(type), words.data(), layout.has_minimum ? 4 : 2);
}

void decode_values(TensorType type, const std::byte* stored, std::span<float> values) {
    if (type == TensorType::f32) {
        std::memcpy(values.data(), stored, values.size_bytes());
    } else if (type == TensorType::f16) {
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = f16_to_float(load<std::uint16_t>(stored + 2 * i));
    } else if (type == TensorType::bf16) {
        for (std::size_t i = 0; i < values.size(); ++i) values[i] = bf16_to_float(load<std::uint16_t>(stored + 2 * i));
    } else {
        const TypeTraits& layout = traits(type);
        QuantBlock block;
        for (std::size_t first = 0; first < values.size(); first += layout.block, stored += layout.block_bytes) {
            unpack_block(type, stored, block);
            decode_block(layout, block, &values[first]);
        }
    }
}

}  // namespace qwenrt
