// Helpers over a tier's vector type. The headers in this folder are compiled once per tier: see isa/target.h.
//
// A tier defines `lanes`, its tile sizes, F32, I32, multiply_add, load_f16, store_f16, store_int8, and:
//   look_up          replaces each byte by its entry in a table of 16, which load_table has read;
//   permute_entries  replaces 16-bit indices by their entries in a large table, or returns false if loads are faster;
//   Dot<Bits>        adds to each lane the products of four unsigned codes and four signed inputs, step by step.
//                    `has_byte_dot` says that Bits makes no difference, and `may_pair_columns` allows column_pairs.h.
//                    With `has_sdot` it is Arm's: its codes are signed, it picks a step's inputs from a vector of four
//                    steps', and only total() can read its sum. One whose products pass through a lane's two 16-bit
//                    halves may offer start_halves and scale_halves.
#pragma once

namespace qwenrt::cpu {
namespace {

// A tile is this many vectors of a strip's rows, times some tokens.
constexpr int tile_vectors = 2;
constexpr int tile_rows = tile_vectors * lanes;

using U32 = std::uint32_t __attribute__((vector_size(sizeof(I32))));
using U8 = std::uint8_t __attribute__((vector_size(sizeof(I32))));

template <class T>
inline T load(const void* from) {
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <class T>
inline void store(T value, void* to) {
    std::memcpy(to, &value, sizeof value);
}

inline I32 load_words(const std::byte* plane, int row) { return load<I32>(plane + row * sizeof(std::int32_t)); }

inline I32 add_bytes(I32 a, I32 b) { return I32(U8(a) + U8(b)); }

// An unsigned byte or 16-bit number for each lane.
template <class Number>
inline I32 widened(const std::byte* numbers) {
    I32 values;
    QWENRT_UNROLL
    for (int lane = 0; lane < lanes; ++lane) values[lane] = load<Number>(numbers + lane * sizeof(Number));
    return values;
}

// The bits of `a` where the mask has a 1, and else those of `b`.
template <std::uint32_t Mask>
inline U32 select(U32 a, U32 b) {
    return (a & Mask) | (b & ~Mask);
}

inline F32 splat(float value) { return value - F32{}; }
inline I32 splat(std::int32_t value) { return value - I32{}; }
inline F32 to_float(I32 values) { return __builtin_convertvector(values, F32); }
inline F32 to_float(F32 values) { return values; }

inline I32 lane_numbers() {
    I32 numbers;
    QWENRT_UNROLL
    for (int lane = 0; lane < lanes; ++lane) numbers[lane] = lane;
    return numbers;
}

// What Dot takes of a chunk's inputs for one step.
inline I32 step_inputs(const std::int8_t* codes, int step) {
    return has_sdot ? load<I32>(codes + step / 4 * 16) : splat(load<std::int32_t>(codes + 4 * step));
}

template <int Bits>
inline F32 total_of(const Dot<Bits>& dot) {
    if constexpr (has_sdot) {
        return dot.total();
    } else {
        return to_float(dot.sum);
    }
}

template <class Vector>
inline Vector larger(Vector a, Vector b) {
    return a > b ? a : b;
}

template <int Distance, class Vector, int... Lane>
inline Vector swap_lanes(Vector values, std::integer_sequence<int, Lane...> /*lanes*/) {
    return __builtin_shufflevector(values, values, (Lane ^ Distance)...);
}

// Lane i of the result is lane i ^ Distance.
template <int Distance, class Vector>
[[gnu::always_inline]] inline Vector swap_lanes(Vector values) {
    return swap_lanes<Distance>(values, std::make_integer_sequence<int, lanes>());
}

enum class Reduction { sum, max };

template <Reduction How, class Vector>
inline Vector combine(Vector a, Vector b) {
    return How == Reduction::sum ? a + b : larger(a, b);
}

// Lane i of the result combines the lanes that are a multiple of `Apart` from it.
template <Reduction How, int Apart = 1, int Distance = lanes / 2, class Vector>
[[gnu::always_inline]] inline Vector reduce(Vector values) {
    if constexpr (Distance < Apart) {
        return values;
    } else {
        return reduce<How, Apart, Distance / 2>(combine<How>(values, swap_lanes<Distance>(values)));
    }
}

// Lane i of the result combines all lanes of vectors[i % Count]. Each step halves the number of vectors.
template <Reduction How, int Count, bool IsLast = true, class Vector>
[[gnu::always_inline]] inline Vector reduce_each(const Vector* vectors) {
    Vector both = vectors[0];
    if constexpr (constexpr int half = Count / 2; half > 0) {
        const Vector a = reduce_each<How, half, false>(vectors), b = reduce_each<How, half, false>(vectors + half);
        const I32 is_b = (lane_numbers() & half) != 0;
        both = combine<How>(is_b ? b : a, swap_lanes<half>(is_b ? a : b));
    }
    return IsLast ? reduce<How, Count>(both) : both;
}

inline float lane_sum(F32 values) { return reduce<Reduction::sum>(values)[0]; }

// In every lane.
template <class Vector>
inline Vector lane_max(Vector values) {
    return reduce<Reduction::max>(values);
}

// Floats near this are one apart, so adding it rounds to the nearest integer and leaves that in the low bits.
constexpr float rounder = 0x1.8p23F;

inline I32 round_to_int(F32 values) { return I32(values + rounder) - I32(splat(rounder)); }

// 2^x within 2 ulp. Below -64 it is exactly 0, which keeps slow subnormals out of later products.
inline F32 exp2(F32 x) {
    const F32 limited = x > 127 ? splat(127.0F) : x;
    const F32 shifted = limited + rounder;
    const F32 fraction = limited - (shifted - rounder);
    // Taylor's series: ln(2)^n / n!, from n = 7 down.
    F32 power = splat(1.52527338e-5F);
    QWENRT_UNROLL
    for (const float coefficient :
         {1.54035304e-4F, 1.33335581e-3F, 9.61812911e-3F, 5.55041087e-2F, 0.240226507F, 0.693147181F, 1.0F}) {
        power = multiply_add(power, fraction, splat(coefficient));
    }
    const auto whole_power = F32((I32(shifted) << 23) + I32(splat(1.0F)));
    return x < -64 ? F32{} : power * whole_power;
}

inline F32 times_sigmoid(F32 values, F32 x) { return values / (1 + exp2(x * -std::numbers::log2e_v<float>)); }
inline F32 silu(F32 x) { return times_sigmoid(x, x); }

// RMSNorm's output, given `factor` = 1 / rms, or the row as it is without `norm`.
inline F32 normalized(const float* row, const float* norm, float factor, int column) {
    const auto values = load<F32>(row + column);
    return norm == nullptr ? values : values * factor * load<F32>(norm + column);
}

}  // namespace
}  // namespace qwenrt::cpu
