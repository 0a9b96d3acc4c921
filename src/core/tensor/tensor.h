// Weight types, and matrices as files store them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace qwenrt {

// GGUF's types, then those that hold GPTQ's and AWQ's weights. A block of the latter is a float16 scale, a uint16 zero
// point from 0 to 256, and then the codes in order, from the low bits up. A weight is exactly scale * (code - zero).
// A block of FP8 is a float32 scale, and then the codes.
// clang-format off
enum class TensorType {
    f32, f16, bf16, q8_0, q4_0, q4_1, q5_0, q5_1, q4_k, q5_k, q6_k, q2_k, q3_k, iq4_nl, iq4_xs,
    iq3_s, iq3_xxs, iq2_s, iq2_xs, iq2_xxs, iq1_s, iq1_m, mxfp4,
    u4_g32, u4_g128, u8_g32, u8_g128, fp8,
};
// clang-format on

enum class Mapping {
    plain,
    levels,      // a code stands for one of the type's levels
    grid,        // the same, and codes are stored as grids.h says
    e4m3,        // a code is a float of 8 bits
    zero_point,  // the minimum is the scale, and each group's is offset - zero point
};

using Levels = std::array<std::uint8_t, 16>;

// Codes from 8 on are the negatives of those before.
constexpr Levels signed_levels(int offset, const std::array<int, 8>& magnitudes) {
    Levels levels{};
    for (int code = 0; code < 16; ++code)
        levels[code] = static_cast<std::uint8_t>(offset + (code < 8 ? 1 : -1) * magnitudes[code % 8]);
    return levels;
}

inline constexpr Levels iq4_levels{1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241};
inline constexpr Levels mxfp4_levels = signed_levels(16, {0, 1, 2, 3, 4, 6, 8, 12});
inline constexpr Levels iq3_s_levels = signed_levels(16, {1, 3, 5, 7, 9, 11, 13, 15});
inline constexpr Levels iq3_xxs_levels = signed_levels(32, {2, 6, 10, 14, 18, 22, 26, 31});
// Bit 2 of these types' codes may be anything.
inline constexpr Levels iq2_levels = signed_levels(64, {8, 25, 43, 0, 8, 25, 43, 0});
inline constexpr Levels iq1_levels{9, 17, 25, 16, 9, 17, 25, 16, 7, 15, 23, 16, 7, 15, 23, 16};

// A quantized weight is  scale * group_scale * (code - offset) + minimum * group_minimum,
// with a scale and a minimum for each block, and small integers for each group of a block.
struct TypeTraits {
    TensorType type;
    std::string_view name;
    int block;  // weights
    int block_bytes;
    int bits;   // of a code
    int group;  // weights
    int offset;
    bool has_minimum;
    int group_bits = 0;  // of each of a group's integers. With none they are 1, unless `mapping` says otherwise.
    Mapping mapping = Mapping::plain;
    Levels levels = {};

    [[nodiscard]] constexpr bool quantized() const { return block > 1; }
    [[nodiscard]] constexpr int groups() const { return block / group; }
    [[nodiscard]] constexpr bool has_levels() const { return mapping == Mapping::levels || has_grid(); }
    [[nodiscard]] constexpr bool has_grid() const { return mapping == Mapping::grid; }
    // Such weights multiply inputs that are rounded to int8.
    [[nodiscard]] constexpr bool has_integers() const { return quantized() && mapping != Mapping::e4m3; }
    [[nodiscard]] constexpr bool is_gguf() const { return type < TensorType::u4_g32; }
    [[nodiscard]] constexpr bool has_zero_point() const { return mapping == Mapping::zero_point; }
};

inline constexpr std::array<TypeTraits, 28> tensor_types{{
    {TensorType::f32, "F32", 1, 4, 32, 1, 0, false},
    {TensorType::f16, "F16", 1, 2, 16, 1, 0, false},
    {TensorType::bf16, "BF16", 1, 2, 16, 1, 0, false},
    {TensorType::q8_0, "Q8_0", 32, 34, 8, 32, 128, false},
    {TensorType::q4_0, "Q4_0", 32, 18, 4, 32, 8, false},
    {TensorType::q4_1, "Q4_1", 32, 20, 4, 32, 0, true},
    {TensorType::q5_0, "Q5_0", 32, 22, 5, 32, 16, false},
    {TensorType::q5_1, "Q5_1", 32, 24, 5, 32, 0, true},
    {TensorType::q4_k, "Q4_K", 256, 144, 4, 32, 0, true, 6},
    {TensorType::q5_k, "Q5_K", 256, 176, 5, 32, 0, true, 6},
    {TensorType::q6_k, "Q6_K", 256, 210, 6, 16, 32, false, 8},
    {TensorType::q2_k, "Q2_K", 256, 84, 2, 16, 0, true, 4},
    {TensorType::q3_k, "Q3_K", 256, 110, 3, 16, 4, false, 6},
    {TensorType::iq4_nl, "IQ4_NL", 32, 18, 4, 32, 128, false, 0, Mapping::levels, iq4_levels},
    {TensorType::iq4_xs, "IQ4_XS", 256, 136, 4, 32, 128, false, 6, Mapping::levels, iq4_levels},
    {TensorType::iq3_s, "IQ3_S", 256, 110, 4, 32, 16, false, 5, Mapping::grid, iq3_s_levels},
    {TensorType::iq3_xxs, "IQ3_XXS", 256, 98, 4, 32, 32, false, 5, Mapping::grid, iq3_xxs_levels},
    {TensorType::iq2_s, "IQ2_S", 256, 82, 4, 16, 64, false, 5, Mapping::grid, iq2_levels},
    {TensorType::iq2_xs, "IQ2_XS", 256, 74, 4, 16, 64, false, 5, Mapping::grid, iq2_levels},
    {TensorType::iq2_xxs, "IQ2_XXS", 256, 66, 4, 32, 64, false, 5, Mapping::grid, iq2_levels},
    {TensorType::iq1_s, "IQ1_S", 256, 50, 4, 32, 16, false, 4, Mapping::grid, iq1_levels},
    {TensorType::iq1_m, "IQ1_M", 256, 56, 4, 16, 16, false, 4, Mapping::grid, iq1_levels},
    {TensorType::mxfp4, "MXFP4", 32, 17, 4, 32, 16, false, 0, Mapping::levels, mxfp4_levels},
    {TensorType::u4_g32, "U4_G32", 32, 20, 4, 32, 8, true, 0, Mapping::zero_point},
    {TensorType::u4_g128, "U4_G128", 128, 68, 4, 32, 8, true, 0, Mapping::zero_point},
    {TensorType::u8_g32, "U8_G32", 32, 36, 8, 32, 128, true, 0, Mapping::zero_point},
    {TensorType::u8_g128, "U8_G128", 128, 132, 8, 32, 128, true, 0, Mapping::zero_point},
    {TensorType::fp8, "FP8", 128, 132, 8, 32, 0, false, 0, Mapping::e4m3},
}};

constexpr const TypeTraits& traits(TensorType type) { return tensor_types[static_cast<std::size_t>(type)]; }

// The float32 2^(exponent - 128). The least two are subnormal.
constexpr int mxfp4_scale_bits(int exponent) { return exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23; }

// For codes of 4 or 8 bits, of which each `group`, a multiple of 32, share a scale and a zero point.
// Each block of a longer group repeats the two.
constexpr TensorType zero_point_type(int bits, int group) {
    if (group % 128 == 0) return bits == 4 ? TensorType::u4_g128 : TensorType::u8_g128;
    return bits == 4 ? TensorType::u4_g32 : TensorType::u8_g32;
}

struct MatrixShape {
    TensorType type = TensorType::f32;
    int rows = 0;     // outputs
    int columns = 0;  // inputs: whole blocks, and a multiple of 32

    [[nodiscard]] constexpr std::size_t row_bytes() const {
        return static_cast<std::size_t>(columns / traits(type).block) * traits(type).block_bytes;
    }
    [[nodiscard]] constexpr std::size_t bytes() const { return row_bytes() * rows; }
};

// A matrix that a backend reads piece by piece, so that it is never in memory twice.
struct MatrixSource {
    std::string name;
    MatrixShape shape;
    // Fills `out` with `count` rows of the type's blocks. Thread-safe; may throw.
    std::function<void(int first_row, int count, std::byte* out)> read_rows;
    // Stored column i multiplies input column_order[i]; empty if that is i. Not for float types or embedding tables.
    std::vector<int> column_order = {};
    // Above 0, the rows are those of so many experts' matrices, one after another.
    int experts = 0;

    // As a file has them, the slowest first. A matrix of one column is a vector.
    [[nodiscard]] std::vector<std::uint64_t> dimensions() const {
        const std::uint64_t rows = shape.rows, columns = shape.columns;
        if (experts > 0) return {static_cast<std::uint64_t>(experts), rows / experts, columns};
        return columns > 1 ? std::vector{rows, columns} : std::vector{rows};
    }
};

}  // namespace qwenrt
