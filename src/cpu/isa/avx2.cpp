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
    using Halves = std::uint16_t __attribute__((vector_size(32)));
    I32 sum;
    Halves halves;
    I32 scales;

    void start(I32 value) {
        sum = value;
        halves = Halves{};
        scales = I32{} + 0x10001;
    }
    void start_halves(I32 values) { halves = Halves(values); }
    void scale_halves(I32 values) { scales = values; }
    void add(int step, I32 codes, I32 inputs) {
        auto magnitudes = __m256i(codes);
        auto factors = __m256i(inputs);
        if constexpr (removes_offset) {
            const __m256i centred = magnitudes ^ _mm256_set1_epi8(-128);
            magnitudes = _mm256_abs_epi8(centred);
            factors = _mm256_sign_epi8(factors, centred);
        }
        halves += Halves(_mm256_maddubs_epi16(magnitudes, factors));
        // Keeps GCC from regrouping the additions, which spills every product.
        asm("" : "+x"(halves));
        if (step % run != run - 1) return;
        sum += I32(_mm256_madd_epi16(__m256i(halves), __m256i(scales)));
        halves = Halves{};
    }
};

}  // namespace
}  // namespace qwenrt::cpu

#include "cpu/kernels/table.h"
QWENRT_END_TARGET

qwenrt::cpu::Kernels qwenrt::cpu::avx2_kernels() { return kernel_table; }
