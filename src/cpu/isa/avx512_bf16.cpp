// BF16 products are apart from the tier, since Ice Lake and Tiger Lake have VNNI without them.
#include <immintrin.h>

#include "cpu/isa/target.h"

QWENRT_BEGIN_TARGET("avx512f,avx512bw,avx512dq,avx512vl,avx512vnni,avx512bf16,avx2,fma,f16c")
#include "cpu/isa/avx512.h"
#include "cpu/kernels/float_product.h"
#include "cpu/kernels/peak.h"

namespace qwenrt::cpu {
namespace {

// Multiplies a pair of columns at a time, by inputs rounded to BF16.
struct Bf16Pairs {
    using Input = std::int32_t;
    static constexpr int input_columns = 2;
    static constexpr int plane_inputs = 1;
    static constexpr std::size_t bytes = plane_bytes;

    static I32 weights(const std::byte* plane, int /*input*/, int row) { return load_words(plane, row); }
    static F32 accumulate(I32 weights, Input pair, F32 sum) {
        return F32(_mm512_dpbf16_ps(__m512(sum), __m512bh(weights), __m512bh(splat(pair))));
    }
};

void prepare_bf16(const float* row, const float* norm, float factor, const Inputs& inputs, int token) {
    for (int column = 0; column < inputs.columns; column += 2 * lanes) {
        const auto low = __m512(normalized(row, norm, factor, column));
        const auto high = __m512(normalized(row, norm, factor, column + lanes));
        store(I32(_mm512_cvtne2ps_pbh(high, low)), inputs.at<std::uint16_t>(column, token));
    }
}

}  // namespace
}  // namespace qwenrt::cpu
QWENRT_END_TARGET

qwenrt::cpu::ProductKernels qwenrt::cpu::avx512_bf16_product() {
    return {prepare_bf16, multiply_floats<Bf16Pairs>, read_float_row<Bf16Columns>, peak_floats<Bf16Pairs>,
            slab_columns * sizeof(std::uint16_t)};
}
