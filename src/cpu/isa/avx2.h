// The 256-bit vector type: AVX2, FMA and F16C.
#pragma once

namespace qwenrt::cpu {
namespace {

constexpr int lanes = 8;
constexpr bool may_pair_columns = false;
constexpr bool has_sdot = false;
constexpr int float_tile_tokens = 6;

using F32 = float __attribute__((vector_size(32)));
using I32 = std::int32_t __attribute__((vector_size(32)));

inline F32 multiply_add(F32 a, F32 b, F32 sum) { return _mm256_fmadd_ps(a, b, sum); }

inline F32 load_f16(const void* halves) {
    return _mm256_cvtph_ps(_mm_loadu_si128(static_cast<const __m128i*>(halves)));
}

inline void store_f16(F32 values, void* halves) {
    _mm_storeu_si128(static_cast<__m128i*>(halves), _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}

inline void store_int8(I32 values, void* bytes) {
    const __m128i shorts =
        _mm_packs_epi32(_mm256_castsi256_si128(__m256i(values)), _mm256_extracti128_si256(__m256i(values), 1));
    _mm_storeu_si64(bytes, _mm_packs_epi16(shorts, shorts));
}

inline I32 load_table(const void* entries) {
    return I32(_mm256_broadcastsi128_si256(_mm_loadu_si128(static_cast<const __m128i*>(entries))));
}

inline I32 look_up(I32 table, I32 indices) { return I32(_mm256_shuffle_epi8(__m256i(table), __m256i(indices))); }

inline bool permute_entries(const std::uint16_t* /*entries*/, int /*size*/, std::uint16_t* /*indices*/, int /*count*/) {
    return false;
}

}  // namespace
}  // namespace qwenrt::cpu
