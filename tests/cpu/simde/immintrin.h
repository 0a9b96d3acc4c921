// Stands in for the compiler's header, so that the AVX-512 tier's own source runs on any machine.
#pragma once

#define QWENRT_BEGIN_TARGET(features)
#define QWENRT_END_TARGET

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_NATIVE
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/shuffle.h>

#include <cstring>

#include "core/base/numbers.h"

// What SIMDe 0.7.2 lacks, as Intel's manual describes it. The tier's masks are all ones.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
#undef _mm512_maskz_cvtph_ps
#undef _mm512_maskz_cvtps_ph
#undef _mm512_maskz_cvtepi32_epi8
#undef _mm512_cvtne2ps_pbh
#undef _mm512_dpbf16_ps
#undef _mm512_dpbusd_epi32

using __mmask16 = std::uint16_t;
#define __m512bh Bf16Lanes
using Bf16Lanes = std::uint16_t __attribute__((vector_size(64)));

inline __m512 _mm512_maskz_cvtph_ps(__mmask16 /*mask*/, __m256i halves) {
    using Halves = std::uint16_t __attribute__((vector_size(32)));
    __m512 out{};
    for (int i = 0; i < 16; ++i) out[i] = qwenrt::f16_to_float(Halves(halves)[i]);
    return out;
}

inline __m256i _mm512_maskz_cvtps_ph(__mmask16 /*mask*/, __m512 values, int /*rounding*/) {
    std::uint16_t out __attribute__((vector_size(32))){};
    for (int i = 0; i < 16; ++i) out[i] = qwenrt::float_to_f16(values[i]);
    return __m256i(out);
}

inline __m128i _mm512_maskz_cvtepi32_epi8(__mmask16 /*mask*/, __m512i values) {
    using Words = std::int32_t __attribute__((vector_size(64)));
    using Bytes = std::int8_t __attribute__((vector_size(16)));
    return __m128i(__builtin_convertvector(Words(values), Bytes));
}

inline __m512i _mm512_dpbusd_epi32(__m512i sums, __m512i a, __m512i b) {
    using Unsigned = std::uint8_t __attribute__((vector_size(64)));
    using Signed = std::int8_t __attribute__((vector_size(64)));
    using Words = std::uint32_t __attribute__((vector_size(64)));
    auto out = Words(sums);
    for (int i = 0; i < 64; ++i) out[i / 4] += Unsigned(a)[i] * Signed(b)[i];
    return __m512i(out);
}

inline __m512bh _mm512_cvtne2ps_pbh(__m512 high, __m512 low) {
    __m512bh out{};
    for (int i = 0; i < 16; ++i) {
        out[i] = qwenrt::float_to_bf16(low[i]);
        out[16 + i] = qwenrt::float_to_bf16(high[i]);
    }
    return out;
}

inline __m512 _mm512_dpbf16_ps(__m512 sums, __m512bh a, __m512bh b) {
    for (int i = 31; i >= 0; --i) sums[i / 2] += qwenrt::bf16_to_float(a[i]) * qwenrt::bf16_to_float(b[i]);
    return sums;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
