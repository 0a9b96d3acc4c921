// The AVX-512 vector type: F, BW, DQ, VL and VNNI.
#pragma once

namespace qwenrt::cpu {
namespace {

constexpr int lanes = 16;
constexpr bool may_pair_columns = true;
constexpr bool has_sdot = false;
// Tokens in a tile that is two vectors wide. Six leave room in the registers for the float sums too.
constexpr int packed_tile_tokens = 8;
constexpr int int8_tile_tokens = 6;
constexpr int float_tile_tokens = 8;
constexpr bool has_byte_dot = true;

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

inline I32 load_table(const void* entries) {
    std::int32_t words[4];
    std::memcpy(words, entries, sizeof words);
    const auto [a, b, c, d] = words;
    return I32{a, b, c, d, a, b, c, d, a, b, c, d, a, b, c, d};
}

inline I32 look_up(I32 table, I32 indices) { return I32(_mm512_shuffle_epi8(__m512i(table), __m512i(indices))); }

// A permutation reads 64 entries. Four of them make a page, and each vector of indices tries every page.
inline bool permute_entries(const std::uint16_t* entries, int size, std::uint16_t* indices, int count) {
    // With eight pages, that only just wins on Zen 5, whose permutations are the fastest.
    if (size > 1024) return false;
    using Shorts = std::uint16_t __attribute__((vector_size(64), aligned(2), may_alias));
    // These share the loads of a page. More would not find room for their masks.
    constexpr int vectors = 2;
    for (auto* places = reinterpret_cast<Shorts*>(indices); count > 0; count -= 32 * vectors, places += vectors) {
        Shorts found[vectors] = {};
        for (int first = 0; first < size; first += 256) {
            const auto* page = reinterpret_cast<const Shorts*>(entries + first);
            QWENRT_UNROLL
            for (int i = 0; i < vectors; ++i) {
                const Shorts index = places[i];
                const auto quarter = [&](int n) {
                    return Shorts(
                        _mm512_permutex2var_epi16(__m512i(page[2 * n]), __m512i(index), __m512i(page[2 * n + 1])));
                };
                const auto half = [&](int n) { return (index & 64) != 0 ? quarter(2 * n + 1) : quarter(2 * n); };
                const Shorts entry = (index & 128) != 0 ? half(1) : half(0);
                found[i] = index >= static_cast<std::uint16_t>(first) ? entry : found[i];
            }
        }
        QWENRT_UNROLL
        for (int i = 0; i < vectors; ++i) places[i] = found[i];
    }
    return true;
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
