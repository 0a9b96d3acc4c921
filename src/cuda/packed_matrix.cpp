#include "cuda/packed_matrix.h"

#include <array>
#include <cstdint>
#include <cstring>

#include "core/tensor/quant_blocks.h"

namespace qwenrt::cuda {
namespace {

using Cursors = std::array<std::byte*, plane::count>;

template <class T>
void append(std::byte*& cursor, const T& value) {
    std::memcpy(cursor, &value, sizeof value);
    cursor += sizeof value;
}

bool has_group_bytes(const TypeTraits& type) { return type.group < group_size && type.group_bits != 6; }

std::array<int, plane::count> plane_row_bytes(const MatrixShape& shape) {
    const TypeTraits& type = traits(shape.type);
    const int all = static_cast<int>(shape.row_bytes());
    if (!type.quantized()) return {all, 0, 0, 0};
    const int codes = shape.columns / 8 * top_bits(type.bits);
    const int more_codes = shape.columns / 8 * type.bits - codes;
    const int group_scales = has_group_bytes(type) ? shape.columns / type.group : 0;
    return {codes, more_codes, all - codes - more_codes - group_scales, group_scales};
}

template <int bits>
void pack_codes(const std::uint8_t* codes, Cursors& out) {
    std::array<std::uint32_t, 8> words{};
    std::memcpy(words.data(), codes, group_size);
    for (std::uint32_t& word : words) word = (word << (8 - bits)) ^ (bits == 2 ? 0 : 0x80808080);
    constexpr int top = top_bits(bits);
    constexpr int rest = bits - top;
    constexpr std::uint32_t rest_mask = 0x01010101U * (0xff >> top);
    std::array<std::uint32_t, bits> packed{};
#pragma GCC unroll 8
    for (int j = 0; j < 8; ++j) {
        if constexpr (bits == 8) {
            packed[j] = words[j];
        } else {
            packed[j * top / 8] |= (words[j] & ~rest_mask) >> (j * top % 8);
            if constexpr (rest > 0)
                packed[top + j * rest / 8] |= (words[j] & rest_mask) >> (8 - bits) << (j * rest % 8);
        }
    }
    for (int i = 0; i < bits; ++i) append(out[i < top ? plane::codes : plane::more_codes], packed[i]);
}

void pack_nibbles(const std::uint8_t* codes, Cursors& out) {
    for (int i = 0; i < group_size; i += 2)
        append(out[plane::codes], static_cast<std::uint8_t>(codes[i] | codes[i + 1] << 4));
}

auto code_packer(const TypeTraits& type) {
    if (type.has_levels()) return &pack_nibbles;
    if (type.bits == 8) return &pack_codes<8>;
    return std::array{&pack_codes<2>, &pack_codes<3>, &pack_codes<4>, &pack_codes<5>, &pack_codes<6>}.at(type.bits - 2);
}

void pack_scales(const TypeTraits& type, const QuantBlock& block, Cursors& out) {
    std::byte*& scales = out[plane::block_scales];
    append(scales, block.scale);
    if (type.has_zero_point()) return append(scales, negated_zero_point(type, block));
    if (type.has_minimum) append(scales, block.minimum);
    const auto six_bits = [&](int group) -> std::uint32_t { return block.group_scales[group] & 63; };

    if (has_group_bytes(type)) {
        for (int group = 0; group < type.groups(); ++group) {
            const int minimum = type.has_minimum ? block.group_minimums[group] : 0;
            append(out[plane::group_scales], static_cast<std::uint8_t>(block.group_scales[group] | minimum << 4));
        }
    } else if (type.type == TensorType::iq4_xs) {
        std::uint64_t all = 0;
        for (int group = 0; group < 8; ++group) all |= std::uint64_t{six_bits(group)} << (6 * group);
        append(scales, static_cast<std::uint16_t>(all));
        append(scales, static_cast<std::uint32_t>(all >> 16));
    } else if (type.group_bits == 6) {
        std::uint32_t high_nibbles = 0;
        for (int group = 0; group < 8; ++group) {
            const std::uint32_t both = type.has_minimum ? six_bits(group) | block.group_minimums[group] << 6
                                                        : six_bits(2 * group) | six_bits(2 * group + 1) << 6;
            append(scales, static_cast<std::uint8_t>(both));
            high_nibbles |= both >> 8 << (4 * group);
        }
        append(scales, high_nibbles);
    }
}

}  // namespace

PackedMatrix lay_out(const MatrixShape& shape, std::byte* memory) {
    PackedMatrix matrix{.type = shape.type, .rows = shape.rows, .columns = shape.columns};
    const auto row_bytes = plane_row_bytes(shape);
    for (int index = 0; index < plane::count; ++index) {
        matrix.planes[index] = {memory, row_bytes[index]};
        memory += static_cast<std::size_t>(shape.rows) * row_bytes[index];
    }
    return matrix;
}

void pack(const std::byte* stored, const PackedMatrix& matrix) {
    const TypeTraits& type = traits(matrix.type);
    const std::size_t bytes = MatrixShape{matrix.type, matrix.rows, matrix.columns}.bytes();
    Cursors out{};
    for (int index = 0; index < plane::count; ++index) out[index] = matrix.planes[index].data;
    if (!type.quantized()) {
        std::memcpy(out[plane::codes], stored, bytes);
        return;
    }
    const auto pack_group = code_packer(type);
    QuantBlock block{};
    for (std::size_t offset = 0; offset < bytes; offset += type.block_bytes) {
        unpack_block(matrix.type, stored + offset, block);
        for (int first = 0; first < type.block; first += group_size) pack_group(&block.codes[first], out);
        pack_scales(type, block, out);
    }
}

}  // namespace qwenrt::cuda
