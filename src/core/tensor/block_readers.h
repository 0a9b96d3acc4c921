// How each type's stored block becomes a QuantBlock. Inline, so that a loop over one type keeps the block in registers.
#pragma once

#include <bit>
#include <cstring>

#include "core/base/numbers.h"
#include "core/tensor/grid_entries.h"
#include "core/tensor/grids.h"
#include "core/tensor/quant_blocks.h"

namespace qwenrt::block_readers {

template <class T>
T load(const void* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

// Codes are moved eight at a time, one in each byte of a word.
constexpr std::uint64_t each_byte = 0x0101010101010101;

// The `bits` bits at `shift` of eight bytes.
inline std::uint64_t fields(const std::uint8_t* bytes, int shift, int bits) {
    return load<std::uint64_t>(bytes) >> shift & each_byte * ((1U << bits) - 1);
}

// Bit i of `bits` in the lowest bit of byte i.
inline std::uint64_t spread(std::uint8_t bits) {
    return ((each_byte * bits & 0x8040201008040201) + each_byte * 0x7f) >> 7 & each_byte;
}

template <class EightCodes>
void set_codes(QuantBlock& block, int count, EightCodes eight_codes) {
#pragma GCC unroll 32
    for (int first = 0; first < count; first += 8) {
        const std::uint64_t codes = eight_codes(first);
        std::memcpy(&block.codes[first], &codes, sizeof codes);
    }
}

// Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL: scale, [minimum], [fifth bits], codes.
inline void unpack_small(const TypeTraits& type, const std::uint8_t* stored, QuantBlock& block) {
    block.scale = load<std::uint16_t>(stored);
    block.minimum = type.has_minimum ? load<std::uint16_t>(stored + 2) : 0;
    block.group_scales[0] = 1;
    block.group_minimums[0] = 1;
    const std::uint8_t* rest = stored + (type.has_minimum ? 4 : 2);
    if (type.bits == 8) {
        set_codes(block, 32, [&](int i) { return load<std::uint64_t>(rest + i) ^ each_byte * 0x80; });
    } else if (type.bits == 5) {
        set_codes(block, 32,
                  [&](int i) { return fields(rest + 4 + i % 16, i / 16 * 4, 4) | spread(rest[i / 8]) << 4; });
    } else {
        set_codes(block, 32, [&](int i) { return fields(rest + i % 16, i / 16 * 4, 4); });
    }
}

// Q4_K, Q5_K: scale, minimum, sixteen 6-bit numbers in 12 bytes, [fifth bits], nibbles.
inline void unpack_k(const TypeTraits& type, const std::uint8_t* stored, QuantBlock& block) {
    block.scale = load<std::uint16_t>(stored);
    block.minimum = load<std::uint16_t>(stored + 2) ^ 0x8000;
    const std::uint8_t* six = stored + 4;
    for (int group = 0; group < 4; ++group) {
        block.group_scales[group] = static_cast<std::int8_t>(six[group] & 63);
        block.group_minimums[group] = static_cast<std::int16_t>(six[group + 4] & 63);
        block.group_scales[group + 4] = static_cast<std::int8_t>((six[group + 8] & 15) | six[group] >> 6 << 4);
        block.group_minimums[group + 4] = static_cast<std::int16_t>(six[group + 8] >> 4 | six[group + 4] >> 6 << 4);
    }
    const std::uint8_t* nibbles = stored + type.block_bytes - 128;
    const auto low = [&](int i) { return fields(nibbles + i / 64 * 32 + i % 32, i / 32 % 2 * 4, 4); };
    if (type.bits == 5) {
        set_codes(block, 256, [&](int i) { return low(i) | fields(stored + 16 + i % 32, i / 32, 1) << 4; });
    } else {
        set_codes(block, 256, low);
    }
}

// Nibbles, top bit pairs, group scales, scale.
inline void unpack_q6_k(const std::uint8_t* stored, QuantBlock& block) {
    set_codes(block, 256, [&](int i) {
        const std::uint64_t low = fields(stored + i / 128 * 64 + i % 64, i / 64 % 2 * 4, 4);
        return low | fields(stored + 128 + i / 128 * 32 + i % 32, i / 32 % 4 * 2, 2) << 4;
    });
    std::memcpy(block.group_scales.data(), stored + 192, 16);
    block.scale = load<std::uint16_t>(stored + 208);
    block.minimum = 0;
}

// The low bit pairs of eight of Q2_K's or Q3_K's codes, from code i on.
inline std::uint64_t bit_pairs(const std::uint8_t* pairs, int i) {
    return fields(pairs + i / 128 * 32 + i % 32, i / 32 % 4 * 2, 2);
}

// A byte for each group's scale and minimum, bit pairs, scale, minimum.
inline void unpack_q2_k(const std::uint8_t* stored, QuantBlock& block) {
    for (int group = 0; group < 16; ++group) {
        block.group_scales[group] = static_cast<std::int8_t>(stored[group] & 15);
        block.group_minimums[group] = static_cast<std::int16_t>(stored[group] >> 4);
    }
    set_codes(block, 256, [&](int i) { return bit_pairs(stored + 16, i); });
    block.scale = load<std::uint16_t>(stored + 80);
    block.minimum = load<std::uint16_t>(stored + 82) ^ 0x8000;
}

// Each argument has its bits at the bottom, under anything.
inline std::int8_t centred_scale(unsigned nibble, unsigned top_pair) {
    return static_cast<std::int8_t>(((nibble & 15) | (top_pair & 3) << 4) - 32);
}

// Third bits, bit pairs, the group scales' nibbles and top pairs, scale.
inline void unpack_q3_k(const std::uint8_t* stored, QuantBlock& block) {
    set_codes(block, 256, [&](int i) { return bit_pairs(stored + 32, i) | fields(stored + i % 32, i / 32, 1) << 2; });
    for (int group = 0; group < 16; ++group) {
        block.group_scales[group] =
            centred_scale(stored[96 + group % 8] >> (group / 8 * 4), stored[104 + group % 4] >> (group / 4 * 2));
    }
    block.scale = load<std::uint16_t>(stored + 108);
    block.minimum = 0;
}

// Scale, the group scales' top pairs and nibbles, each group's nibbles.
inline void unpack_iq4_xs(const std::uint8_t* stored, QuantBlock& block) {
    block.scale = load<std::uint16_t>(stored);
    block.minimum = 0;
    for (int group = 0; group < 8; ++group) {
        block.group_scales[group] = centred_scale(load<std::uint32_t>(stored + 4) >> (4 * group),
                                                  load<std::uint16_t>(stored + 2) >> (2 * group));
    }
    set_codes(block, 256, [&](int i) { return fields(stored + 8 + i / 32 * 16 + i % 16, i / 16 % 2 * 4, 4); });
}

inline void unpack_zero_point(const TypeTraits& type, const std::uint8_t* stored, QuantBlock& block) {
    block.scale = load<std::uint16_t>(stored);
    block.minimum = block.scale;
    block.group_scales.fill(1);
    block.group_minimums.fill(static_cast<std::int16_t>(type.offset - load<std::uint16_t>(stored + 2)));
    if (type.bits == 8) {
        std::memcpy(block.codes.data(), stored + 4, type.block);
        return;
    }
    for (int i = 0; i < type.block / 2; ++i) {
        block.codes[2 * i] = stored[4 + i] & 15;
        block.codes[2 * i + 1] = stored[4 + i] >> 4;
    }
}

inline void unpack_grid_block(const TypeTraits& type, const std::byte* stored, QuantBlock& block) {
    const GridFormat& grid = grid_of(type.type);
    const std::uint16_t* entries = &grid_entries[grid.first_entry];
    const GridBlock read = read_grid_block(type.type, stored);
    set_codes(block, 256, [&](int i) {
        const GridChunk& chunk = read.chunks[i / 32];
        const int octet = i / 8 % 4;
        const std::uint64_t codes = (grid.index_words == 1 ? chunk.magnitudes<1>(grid, entries, octet)
                                                           : chunk.magnitudes<2>(grid, entries, octet)) |
                                    chunk.signs(grid, octet) << 3;
        return (codes | codes << 28) & each_byte * 15;
    });
    for (int group = 0; group < type.groups(); ++group)
        block.group_scales[group] = static_cast<std::int8_t>(read.chunks[group / grid.scales].scale(grid, group % 2));
    block.scale = read.scale;
    block.unit = grid.unit;
}

// MXFP4: an exponent, nibbles. FP8: scale, codes.
inline void unpack_floats(const TypeTraits& type, const std::uint8_t* stored, QuantBlock& block) {
    block.scale = float_to_f16(1);
    block.group_scales.fill(1);
    if (type.type == TensorType::fp8) {
        block.unit = load<float>(stored);
        std::memcpy(block.codes.data(), stored + sizeof(float), type.block);
    } else {
        block.unit = std::bit_cast<float>(mxfp4_scale_bits(stored[0]));
        set_codes(block, 32, [&](int i) { return fields(stored + 1 + i % 16, i / 16 * 4, 4); });
    }
}

inline void unpack(TensorType type, const std::byte* stored, QuantBlock& block) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(stored);
    switch (type) {
        case TensorType::q2_k:
            return unpack_q2_k(bytes, block);
        case TensorType::q3_k:
            return unpack_q3_k(bytes, block);
        case TensorType::q4_k:
        case TensorType::q5_k:
            return unpack_k(traits(type), bytes, block);
        case TensorType::q6_k:
            return unpack_q6_k(bytes, block);
        case TensorType::iq4_xs:
            return unpack_iq4_xs(bytes, block);
        case TensorType::mxfp4:
        case TensorType::fp8:
            return unpack_floats(traits(type), bytes, block);
        default:
            if (traits(type).has_grid()) return unpack_grid_block(traits(type), stored, block);
            if (traits(type).has_zero_point()) return unpack_zero_point(traits(type), bytes, block);
            return unpack_small(traits(type), bytes, block);
    }
}

}  // namespace qwenrt::block_readers
