// How weights lie in host memory. The CPU multiplies them so on every tier, and a GPU converts them to its own layout.
#pragma once

#include <bit>
#include <cstddef>

#include "core/base/numbers.h"
#include "core/tensor/tensor.h"

namespace qwenrt {

// A matrix is cut into strips of rows, a strip into slabs of columns (the last may be short), and a slab into chunks.
// Within a strip, rows fill a vector's lanes: each lane is one output, and no product needs a horizontal sum.
inline constexpr int strip_rows = 32;
inline constexpr int slab_columns = 256;
inline constexpr int chunk_columns = 32;
inline constexpr int slab_chunks = slab_columns / chunk_columns;

// A plane is one 32-bit word for each row of a strip; a half plane is one float16 for each.
inline constexpr std::size_t plane_bytes = 4 * strip_rows;
inline constexpr std::size_t half_plane_bytes = 2 * strip_rows;

// Float types: a plane per column for F32, a half plane per column for F16, a plane per pair of columns for BF16.
// FP8: for each block, a plane of scales and then a half plane per pair of columns.
// Grid types: for each block, the planes of its chunks' indices; its chunks' records, end to end, as planes and for
// IQ1_M a last half plane; and a half plane of scales.
//
// Other types: a slab is its blocks' headers, then `bits` planes for each chunk.
//   A header is a half plane of scales, one of minimums or of negated zero points, then the groups' numbers:
//     MXFP4       Only a byte for each row: the exponent.
//     Q4_K, Q5_K  3 planes. Numbers 0-7 are scales and 8-15 minimums, 6 bits each. A word holds five of them,
//                 and on top 2 bits of the last.
//     Q3_K        The same, but all are signed scales.
//     IQ4_XS      Eight such scales, in a plane and a half. The second word's 18 bits are 16 in the half plane, where
//                 rows r and r + 16 are neighbours, and 2 on top of the first word.
//     Q6_K        4 planes of four signed bytes.
//     Q2_K        4 planes of four bytes, each a scale below a minimum.
//   Step s of a chunk is its columns 4s to 4s+3, one in each byte of a word:
//     8 bits      plane s
//     4 bits      nibble s % 2 of plane s / 2
//     5 bits      the same, and bit s of plane 4
//     6 bits      the same, and bit pair s % 4 of plane 4 + s / 4
//     2 bits      bit pair s % 4 of plane s / 4
//     3 bits      the same, and bit s of plane 2
inline constexpr int chunk_steps = chunk_columns / 4;

// A code lies in one field, or in two: these low bits, and the rest.
constexpr int low_bits(int bits) { return static_cast<int>(std::bit_floor(static_cast<unsigned>(bits))); }

constexpr std::size_t chunk_bytes(int bits) { return bits * plane_bytes; }

constexpr std::size_t header_bytes(const TypeTraits& type) {
    return std::size_t{strip_rows} * (type.block_bytes - type.block * type.bits / 8);
}

// Exactly the bytes that the file uses for these weights.
constexpr std::size_t strip_bytes(TensorType type, int columns) {
    return MatrixShape{type, strip_rows, columns}.bytes();
}

constexpr std::size_t packed_bytes(const MatrixShape& shape) {
    return ceil_div(shape.rows, strip_rows) * strip_bytes(shape.type, shape.columns);
}

struct StripMatrix {
    MatrixShape shape;
    std::byte* strips = nullptr;
    std::size_t strip_stride = 0;  // bytes

    [[nodiscard]] constexpr int strip_count() const { return ceil_div(shape.rows, strip_rows); }
    [[nodiscard]] constexpr std::byte* strip(int index) const { return strips + index * strip_stride; }
};

// Reads one strip's rows and packs them at `strip`. `rows` is scratch.
void read_strip(const MatrixSource& source, int index, std::vector<std::byte>& rows, std::byte* strip);

}  // namespace qwenrt
