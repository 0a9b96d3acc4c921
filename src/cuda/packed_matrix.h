// How weights lie where they are not in tiles. kernels/planes.cuh reads them.
//
// Float types are row-major, as in the file. A quantized matrix takes the file's bytes too, but sorted into four
// planes, each row-major, so that a lane reads a group of 32 weights with aligned loads and a warp reads without gaps.
//
// A code is stored as the signed byte (code << (8 - bits)) ^ 0x80, so that masks alone unpack it. With a group's 32
// such bytes as eight words:
//   codes         16 bytes a group. Word i has word 2i's top nibbles in place, and word 2i + 1's moved down.
//                 8 bits: words 0 to 3.
//                 2 and 3 bits: two words, whose bytes have word j's top pair moved down by 2 * (j % 4).
//                 Q2_K's codes are not flipped. Codes for levels are plain nibbles, in order.
//   more_codes    3 and 5 bits: one word, whose bytes have word j's remaining bit at bit j.
//                 6 bits: two words, whose bytes have word j's remaining pair at bit 2 * (j % 4).
//                 8 bits: words 4 to 7.
//   block_scales  The block's float16 scale, then its minimum or negated zero point. Q3_K, Q4_K and Q5_K go on with 12
//                 bits for each group: eight low bytes, then eight high nibbles. They are its 6-bit scale below its
//                 minimum, or the signed scales of its halves. IQ4_XS goes on with its eight signed 6-bit scales.
//                 MXFP4 has only its exponent.
//   group_scales  A byte for each 16 weights: Q6_K's signed scale, or Q2_K's scale below its minimum.
//
// FP8 has its codes in order in the first plane, and its float32 scales in the third. A grid type has its indices in
// the first, its records end to end in the second, and its scales in the third.
#pragma once

#include <cstddef>

#include "core/tensor/tensor.h"

namespace qwenrt::cuda {

inline constexpr int group_size = 32;

// How many of a code's bits are in the first plane. Of 8 bits, half of the codes are.
constexpr int top_bits(int bits) { return bits < 4 ? 2 : 4; }

// Whether the fourth plane is in use.
constexpr bool has_group_bytes(const TypeTraits& type) {
    return type.quantized() && type.group < group_size && type.group_bits != 6 && !type.has_grid();
}

namespace plane {
inline constexpr int codes = 0;
inline constexpr int more_codes = 1;
inline constexpr int block_scales = 2;
inline constexpr int group_scales = 3;
inline constexpr int count = 4;
}  // namespace plane

struct PackedMatrix {
    struct Plane {
        std::byte* data = nullptr;
        int row_bytes = 0;
    };

    TensorType type = TensorType::f32;
    int rows = 0;
    int columns = 0;
    Plane planes[plane::count];  // NOLINT(*-avoid-c-arrays): kernels cannot call std::array's members
};

// Places the planes in the shape.bytes() bytes at `memory`, which kernels need to be 16-byte aligned.
PackedMatrix lay_out(const MatrixShape& shape, std::byte* memory);

}  // namespace qwenrt::cuda
