// The AVX2 tier, whose byte products pass through 16 bits.
#include <immintrin.h>

#include "cpu/isa/target.h"

QWENRT_BEGIN_TARGET("avx2,fma,f16c")
#include "cpu/isa/avx2.h"

namespace qwenrt::cpu {
namespace {

constexpr int packed_tile_tokens = 4;
constexpr int int8_tile_tokens = 4;
constexpr bool has_byte_dot = false;

template <int Bits>
struct Dot {
    // Two products of 8-bit codes would saturate 16 bits, so those codes are centred and their signs move over.
    static constexpr bool removes_offset = Bits == 8;
    // Steps whose products fit 16 bits together.
    static constexpr int run = Bits == 8 ? 1 : 128 >> Bits;
    I32 sum;
    __m256i pairs;

    void start(I32 value) { sum = value; }
    void add(int step, I32 codes, I32 inputs) {
        auto magnitudes = __m256i(codes);
        auto factors = __m256i(inputs);
        if constexpr (removes_offset) {
            const __m256i centred = magnitudes ^ _mm256_set1_epi8(-128);
            magnitudes = _mm256_abs_epi8(centred);
            factors = _mm256_sign_epi8(factors, centred);
        }
        const __m256i products = _mm256_maddubs_epi16(magnitudes, factors);
        pairs = step % run == 0 ? products : _mm256_add_epi16(pairs, products);
        // Keeps GCC from regrouping the additions, which spills every product.
        asm("" : "+x"(pairs));
        if (step % run == run - 1) sum += I32(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    }
};

}  // namespace
}  // namespace qwenrt::cpu

#include "cpu/kernels/table.h"
QWENRT_END_TARGET

qwenrt::cpu::Kernels qwenrt::cpu::avx2_kernels() { return kernel_table; }
