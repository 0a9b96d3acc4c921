// How a tensor core adds. Each of a block's exact products, and the sum so far, is aligned to the greatest exponent
// among them, where a subnormal factor counts with its type's least normal one. Bits more than 25 places down are
// dropped, as on an H100, and so are those of the block's sum that float32 has no room for.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/base/numbers.h"

namespace qwenrt::emulator {

inline constexpr int tensor_block = 16;
inline constexpr int tensor_lines = 8;  // rows or columns that are worked on together, which the compiler vectorizes

// A block of each line, as 16-bit floats. Unused ones are zero.
using FactorBits = std::uint16_t[tensor_block][tensor_lines];

inline float power_of(float value) { return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0x7f800000); }

struct Factors {
    Factors(const FactorBits& bits, bool is_bf16) {
        is_bf16 ? set<bf16_to_float>(bits, 0x1p-126F) : set<f16_to_float>(bits, 0x1p-14F);
    }

    template <float (*to_float)(std::uint16_t)>
    void set(const FactorBits& bits, float least_normal) {
        for (int term = 0; term < tensor_block; ++term) {
#pragma omp simd
            for (int line = 0; line < tensor_lines; ++line) {
                const float value = values[term][line] = to_float(bits[term][line]);
                const float power = power_of(value) > least_normal ? power_of(value) : least_normal;
                powers[term][line] = value == 0 ? 0 : power;
            }
        }
    }

    float values[tensor_block][tensor_lines];
    float powers[tensor_block][tensor_lines];
};

// Adds to each sum the products of one line of `a` with its own line of `b`.
inline void add_block(float (&sums)[tensor_lines], const Factors& a, int a_line, const Factors& b) {
#pragma omp simd
    for (int line = 0; line < tensor_lines; ++line) {
        float plain = sums[line];
        float greatest = power_of(plain);
#pragma GCC unroll 16
        for (int term = 0; term < tensor_block; ++term) {
            plain += a.values[term][a_line] * b.values[term][line];
            const float power = a.powers[term][a_line] * b.powers[term][line];
            greatest = power > greatest ? power : greatest;
        }
        // Otherwise, what follows may convert anything, and is not used.
        const bool aligns = std::isfinite(plain) && greatest >= 0x1p-100F;
        const float units = 0x1p25F / greatest;
        unsigned whole = 0;
#pragma GCC unroll 16
        for (int term = 0; term < tensor_block; ++term)
            whole += static_cast<int>(a.values[term][a_line] * b.values[term][line] * units);
        const double exact =
            (static_cast<double>(static_cast<int>(whole)) + static_cast<int>(sums[line] * units)) / units;
        const auto cut = static_cast<float>(std::bit_cast<double>(std::bit_cast<std::uint64_t>(exact) >> 29 << 29));
        sums[line] = aligns ? cut : plain;
    }
}

}  // namespace qwenrt::emulator
