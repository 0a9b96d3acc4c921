// The IQ1, IQ2 and IQ3 types, as every backend reads them.
//
// An index picks an entry of the type's grid: the magnitudes of 8 weights, or of 4. With its sign as bit 3, a magnitude
// is a 4-bit code, which stands for one of the type's levels. IQ1's "sign" says whether 1/8 is added or taken away.
//
// A chunk of 32 weights is four octets. An octet's codes are a word, with weight i in the low nibble of byte i and
// weight 4 + i in the high one. The 16 bits of an entry are in the order that makes that word cheapest:
//   8 weights   Bit pairs. Those of the word's low half are in place, and those of its high half lie 2 bits above.
//   4 weights   The nibbles of weights 0, 2, 1 and 3.
//
// A chunk is one or two words of indices, and a record of bits. Byte o of word w is the low byte of index w of octet o.
// From its low bits up, the record has:
//   signs       32 bits: bit 4n + o is for nibble n of octet o. Then, as files have fewer:
//               28 bits, which give those when combined by XOR with themselves moved up a nibble;
//               4 bits, one for each octet; or 1 for all.
//   high bits   Of each index, in the order of their low bytes.
//   scales      For each group, s. Its scale is the block's times unit * (2s + 1).
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/tensor/tensor.h"

namespace qwenrt {

struct GridFormat {
    int first_entry;  // in grid_entries
    int index_words;
    int high_bits;  // of an index
    int sign_bits;
    int scale_bits;
    int scales;
    float unit;

    [[nodiscard]] constexpr int entries() const { return 256 << high_bits; }
    [[nodiscard]] constexpr int all_high_bits() const { return 4 * index_words * high_bits; }
    [[nodiscard]] constexpr int record_bits() const { return sign_bits + all_high_bits() + scales * scale_bits; }
    // The 32 signs are  stored * sign_factor() ^ (stored << 4 & parity_mask()).
    [[nodiscard]] constexpr std::uint32_t sign_factor() const {
        return sign_bits == 1 ? ~0U : sign_bits == 4 ? 0x11111111 : 1;
    }
    [[nodiscard]] constexpr std::uint32_t parity_mask() const { return sign_bits == 28 ? ~0U : 0; }
};

// In the order of TensorType.
inline constexpr std::array<GridFormat, 7> grids{{
    {0, 2, 1, 32, 4, 1, 1},          // IQ3_S
    {512, 2, 0, 28, 4, 1, 0.5F},     // IQ3_XXS
    {768, 1, 2, 32, 4, 2, 0.125F},   // IQ2_S
    {1792, 1, 1, 28, 4, 2, 0.125F},  // IQ2_XS
    {2304, 1, 0, 28, 4, 1, 0.125F},  // IQ2_XXS
    {2560, 1, 3, 1, 3, 1, 0.125F},   // IQ1_S
    {2560, 1, 3, 4, 3, 2, 0.125F},   // IQ1_M
}};

constexpr int grid_number(TensorType type) { return static_cast<int>(type) - static_cast<int>(TensorType::iq3_s); }
constexpr const GridFormat& grid_of(TensorType type) { return grids[grid_number(type)]; }

struct GridChunk {
    std::uint32_t indices[2];  // NOLINT(*-avoid-c-arrays): kernels index it
    std::uint64_t record;      // under anything

    // An octet's codes without their signs. `entries` are the grid's own.
    template <int IndexWords>
    [[nodiscard]] constexpr std::uint32_t magnitudes(const GridFormat& grid, const std::uint16_t* entries,
                                                     int octet) const {
        const auto entry = [&](int word) -> std::uint32_t {
            const std::uint32_t high =
                after_signs(grid) >> (4 * word + octet) * grid.high_bits & ((1U << grid.high_bits) - 1);
            return entries[high << 8 | (indices[word] >> 8 * octet & 0xff)];
        };
        const std::uint32_t first = entry(0);
        if constexpr (IndexWords == 1) return (first | first >> 2 << 16) & 0x33333333;
        const std::uint32_t second = entry(IndexWords - 1);
        return ((first | first << 12) & 0x0f0f0f0f) | ((second << 4 | second << 16) & 0xf0f0f0f0);
    }

    // In the lowest bit of each nibble.
    [[nodiscard]] constexpr std::uint32_t signs(const GridFormat& grid, int octet) const {
        const std::uint32_t stored = static_cast<std::uint32_t>(record) & ~0U >> (32 - grid.sign_bits);
        return (stored * grid.sign_factor() ^ (stored << 4 & grid.parity_mask())) >> octet & 0x11111111;
    }

    // The 2s + 1 of the first 16 weights, or of the last.
    [[nodiscard]] constexpr int scale(const GridFormat& grid, int half) const {
        const int first = grid.all_high_bits() + half * (grid.scales - 1) * grid.scale_bits;
        return static_cast<int>(after_signs(grid) >> first & ((1U << grid.scale_bits) - 1)) * 2 + 1;
    }

    [[nodiscard]] constexpr std::uint32_t after_signs(const GridFormat& grid) const {
        return static_cast<std::uint32_t>(record >> grid.sign_bits);
    }
};

struct GridBlock {
    std::uint16_t scale;  // float16
    std::array<GridChunk, 8> chunks;
};

// From a file's block. Nothing lies above these records.
GridBlock read_grid_block(TensorType type, const std::byte* stored);

void set_grid_scale(TensorType type, std::uint16_t scale, std::byte* stored);

}  // namespace qwenrt
