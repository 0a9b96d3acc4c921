// AVX2 with a byte dot product, as in Intel's laptops from Alder Lake on.
#include <immintrin.h>

#include "cpu/isa/target.h"

QWENRT_BEGIN_TARGET("avxvnni,avx2,fma,f16c")
#include "cpu/isa/avx2.h"

namespace qwenrt::cpu {
namespace {

// Ten sums hide the instruction's latency, and leave six registers for the rest.
constexpr int packed_tile_tokens = 5;
constexpr int int8_tile_tokens = 5;
constexpr bool has_byte_dot = true;

template <int Bits>
struct Dot {
    static constexpr bool removes_offset = false;
    I32 sum;

    void start(I32 value) { sum = value; }
    void add(int /*step*/, I32 codes, I32 inputs) {
        sum = I32(_mm256_dpbusd_avx_epi32(__m256i(sum), __m256i(codes), __m256i(inputs)));
    }
};

}  // namespace
}  // namespace qwenrt::cpu

#include "cpu/kernels/table.h"
QWENRT_END_TARGET

qwenrt::cpu::Kernels qwenrt::cpu::avxvnni_kernels() { return kernel_table; }
