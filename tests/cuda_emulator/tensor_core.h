// How a tensor core adds. Each of a block's exact products, and the sum so far, is aligned to the greatest exponent
// among them, where a subnormal factor counts with its type's least normal one. Bits more than 25 places down are
// dropped, as on an H100, and so are those of the block's sum that float32 has no room for.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "core/base/numbers.h"

namespace qwenrt::emulator {

inline constexpr int tensor_block = 16;

// Up to tensor_block factors. Unused ones are zero.
struct Factors {
    void set(int index, std::uint16_t bits, bool is_bf16) {
        values[index] = is_bf16 ? bf16_to_float(bits) : f16_to_float(bits);
        powers[index] = values[index] == 0 ? 0 : std::max(power_of(values[index]), is_bf16 ? 0x1p-126F : 0x1p-14F);
    }

    static float power_of(float value) {
        return std::bit_cast<float>(std::bit_cast<std::uint32_t>(value) & 0x7f800000);
    }

    float values[tensor_block] = {};
    float powers[tensor_block] = {};
};

inline float add_block(float sum, const Factors& a, const Factors& b) {
    float plain = 0;
    float greatest = Factors::power_of(sum);
#pragma omp simd reduction(+ : plain) reduction(max : greatest)
    for (int i = 0; i < tensor_block; ++i) {
        plain += a.values[i] * b.values[i];
        const float power = a.powers[i] * b.powers[i];
        greatest = power > greatest ? power : greatest;
    }
    if (!std::isfinite(plain + sum) || greatest < 0x1p-100F) return plain + sum;
    const float units = 0x1p25F / greatest;
    int whole = 0;
#pragma omp simd reduction(+ : whole)
    for (int i = 0; i < tensor_block; ++i) whole += static_cast<int>(a.values[i] * b.values[i] * units);
    const double exact = (static_cast<double>(whole) + static_cast<int>(sum * units)) / units;
    return static_cast<float>(std::bit_cast<double>(std::bit_cast<std::uint64_t>(exact) >> 29 << 29));
}

}  // namespace qwenrt::emulator
