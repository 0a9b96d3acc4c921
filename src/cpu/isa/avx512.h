// The AVX-512 vector type: F, BW, DQ, VL and VNNI.
#pragma once

namespace qwenrt::cpu {
namespace {

constexpr int lanes = 16;
// Tokens in a tile that is two vectors wide. Six leave room in the registers for the float sums too.
constexpr int packed_tile_tokens = 8;
constexpr int int8_tile_tokens = 6;
constexpr int float_tile_tokens = 8;

using F32 = float __attribute__((vector_size(64)));
using I32 = std::int32_t __attribute__((vector_size(64)));

inline F32 multiply_add(F32 a, F32 b, F32 sum) { return F32(_mm512_fmadd_ps(__m512(a), __m512(b), __m512(sum))); }

// The masked forms compile to the plain instructions, whose intrinsics make GCC 12 warn of an uninitialized value.
constexpr __mmask16 all_lanes = 0xffff;

inline F32 load_f16(const void* halves) {
    return F32(_mm512_maskz_cvtph_ps(all_lanes, _mm256_loadu_si256(static_cast<const __m256i*>(halves))));
}

inline void store_f16(F32 values, void* halves) {
    _mm256_storeu_si256(static_cast<__m256i*>(halves),
                        _mm512_maskz_cvtps_ph(all_lanes, __m512(values), _MM_FROUND_TO_NEAREST_INT));
}

inline void store_int8(I32 values, void* bytes) {
    _mm_storeu_si128(static_cast<__m128i*>(bytes), _mm512_maskz_cvtepi32_epi8(all_lanes, __m512i(values)));
}

inline I32 look_up(const void* table, I32 indices) {
    std::int32_t words[4];
    std::memcpy(words, table, sizeof words);
    const auto [a, b, c, d] = words;
    const I32 entries{a, b, c, d, a, b, c, d, a, b, c, d, a, b, c, d};
    return I32(_mm512_shuffle_epi8(__m512i(entries), __m512i(indices)));
}

template <int Bits>
struct Dot {
    static constexpr bool removes_offset = false;
    I32 sum;

    void start(I32 value) { sum = value; }
    void add(int /*step*/, I32 codes, I32 inputs) {
        sum = I32(_mm512_dpbusd_epi32(__m512i(sum), __m512i(codes), __m512i(inputs)));
    }
};

}  // namespace
}  // namespace qwenrt::cpu
