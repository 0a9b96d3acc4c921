// Where files keep the fields of the grid types.
#include "core/tensor/grids.h"

#include <cstring>

namespace qwenrt {
namespace {

// IQ1_M has its scale in the top nibbles of the four 16-bit words here.
constexpr int iq1_m_scales = 48;

// A byte of signs, each at the lowest bit of its weight's nibble in an octet.
constexpr auto sign_nibbles = [] {
    std::array<std::uint32_t, 256> table{};
    for (unsigned signs = 0; signs < 256; ++signs) {
        for (int weight = 0; weight < 8; ++weight)
            table[signs] |= (signs >> weight & 1) << (weight % 4 * 8 + weight / 4 * 4);
    }
    return table;
}();

template <class T>
std::uint32_t field_at(const std::byte* bytes) {
    T value;
    std::memcpy(&value, bytes, sizeof value);
    return value;
}

// `stride` bits apart, the low `bits` bits of `count` fields come side by side.
constexpr std::uint32_t gathered(std::uint64_t fields, int stride, int bits, int count = 4) {
    std::uint32_t result = 0;
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) result |= (fields >> i * stride & ((1U << bits) - 1)) << i * bits;
    return result;
}

// From `bits` signs, 7 or 8, for each octet.
std::uint32_t record_signs(std::uint32_t stored, int bits) {
    std::uint32_t signs = 0;
#pragma GCC unroll 4
    for (int octet = 0; octet < 4; ++octet) signs |= sign_nibbles[stored >> octet * bits & 0xff] << octet;
    if (bits == 8) return signs;
    for (const int shift : {4, 8, 16}) signs ^= signs << shift;
    return signs & 0x0fffffff;
}

struct ChunkFields {
    std::uint64_t indices;  // their low bytes, in the weights' order
    std::uint32_t signs;
    std::uint32_t high_bits;
    std::uint32_t scales;
};

ChunkFields chunk_fields(TensorType type, const std::byte* stored, int chunk) {
    const auto u8 = [&](int offset) { return field_at<std::uint8_t>(stored + offset); };
    const auto u16 = [&](int offset) { return field_at<std::uint16_t>(stored + offset); };
    const auto u32 = [&](int offset) { return field_at<std::uint32_t>(stored + offset); };
    const auto u64 = [&](int offset) { return u32(offset) | std::uint64_t{u32(offset + 4)} << 32; };
    switch (type) {
        case TensorType::iq3_s: {
            const std::uint32_t high = u8(66 + chunk);
            return {u64(2 + 8 * chunk), record_signs(u32(74 + 4 * chunk), 8),
                    gathered(high, 2, 1) | gathered(high >> 1, 2, 1) << 4, u32(106) >> 4 * chunk & 15};
        }
        case TensorType::iq3_xxs:
            return {u64(2 + 8 * chunk), record_signs(u32(66 + 4 * chunk), 7), 0, u32(66 + 4 * chunk) >> 28};
        case TensorType::iq2_s:
            return {u32(2 + 4 * chunk), record_signs(u32(34 + 4 * chunk), 8), u8(66 + chunk), u8(74 + chunk)};
        case TensorType::iq2_xs: {
            const std::uint64_t octets = u64(2 + 8 * chunk);
            return {gathered(octets, 16, 8), record_signs(gathered(octets >> 9, 16, 7), 7),
                    gathered(octets >> 8, 16, 1), u8(66 + chunk)};
        }
        case TensorType::iq2_xxs:
            return {u32(2 + 8 * chunk), record_signs(u32(6 + 8 * chunk), 7), 0, u32(6 + 8 * chunk) >> 28};
        case TensorType::iq1_s: {
            const std::uint32_t rest = u16(34 + 2 * chunk);
            return {u32(2 + 4 * chunk), rest >> 15, rest & 0xfff, rest >> 12 & 7};
        }
        default: {
            const std::uint32_t nibbles = u16(32 + 2 * chunk);
            return {u32(4 * chunk), gathered(nibbles >> 3, 4, 1), gathered(nibbles, 4, 3),
                    u16(iq1_m_scales + chunk / 2 * 2) >> chunk % 2 * 6 & 63};
        }
    }
}

}  // namespace

GridBlock read_grid_block(TensorType type, const std::byte* stored) {
    const GridFormat& grid = grid_of(type);
    GridBlock block{static_cast<std::uint16_t>(field_at<std::uint16_t>(stored))};
    if (type == TensorType::iq1_m) {
        std::uint64_t words = 0;
        std::memcpy(&words, stored + iq1_m_scales, sizeof words);
        block.scale = static_cast<std::uint16_t>(gathered(words >> 12, 16, 4));
    }
    for (int index = 0; GridChunk & chunk : block.chunks) {
        const auto [indices, signs, high_bits, scales] = chunk_fields(type, stored, index++);
        chunk = {{static_cast<std::uint32_t>(indices)},
                 signs | std::uint64_t{high_bits | scales << grid.all_high_bits()} << grid.sign_bits};
        if (grid.index_words == 1) continue;
        for (int word = 0; word < 2; ++word) chunk.indices[word] = gathered(indices >> 8 * word, 16, 8);
    }
    return block;
}

void set_grid_scale(TensorType type, std::uint16_t scale, std::byte* stored) {
    if (type != TensorType::iq1_m) {
        std::memcpy(stored, &scale, sizeof scale);
        return;
    }
    for (int word = 0; word < 4; ++word) {
        std::byte& top = stored[iq1_m_scales + 2 * word + 1];
        top = (top & std::byte{15}) | static_cast<std::byte>(scale >> 4 * word << 4);
    }
}

}  // namespace qwenrt
