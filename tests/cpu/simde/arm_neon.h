// Stands in for the compiler's header, so that the NEON tier's own source runs on any machine.
#pragma once

#define QWENRT_BEGIN_TARGET(features)
#define QWENRT_END_TARGET

#include <cmath>
#include <cstdint>

#include "core/base/numbers.h"

// As Arm's manual describes them. SIMDe 0.7.2 has few of these.
// NOLINTBEGIN(readability-identifier-naming)
using float16x4_t = std::uint16_t __attribute__((vector_size(8)));
using float32x4_t = float __attribute__((vector_size(16)));
using int8x16_t = std::int8_t __attribute__((vector_size(16)));
using int32x4_t = std::int32_t __attribute__((vector_size(16)));
using uint8x16_t = std::uint8_t __attribute__((vector_size(16)));

inline float32x4_t vfmaq_f32(float32x4_t sums, float32x4_t a, float32x4_t b) {
    for (int i = 0; i < 4; ++i) sums[i] = std::fma(a[i], b[i], sums[i]);
    return sums;
}

inline float32x4_t vcvt_f32_f16(float16x4_t halves) {
    float32x4_t out{};
    for (int i = 0; i < 4; ++i) out[i] = qwenrt::f16_to_float(halves[i]);
    return out;
}

inline float16x4_t vcvt_f16_f32(float32x4_t values) {
    float16x4_t out{};
    for (int i = 0; i < 4; ++i) out[i] = qwenrt::float_to_f16(values[i]);
    return out;
}

inline uint8x16_t vqtbl1q_u8(uint8x16_t table, uint8x16_t indices) {
    for (int i = 0; i < 16; ++i) indices[i] = indices[i] < 16 ? table[indices[i]] : 0;
    return indices;
}

inline int32x4_t vdotq_laneq_s32(int32x4_t sums, int8x16_t a, int8x16_t b, int lane) {
    for (int i = 0; i < 16; ++i) sums[i / 4] += a[i] * b[4 * lane + i % 4];
    return sums;
}
// NOLINTEND(readability-identifier-naming)
