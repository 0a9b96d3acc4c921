// The table of functions that each instruction-set tier fills. All are single-threaded.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/backend/backend.h"
#include "cpu/attention_kernels.h"
#include "cpu/delta_net_kernels.h"
#include "cpu/layout.h"

namespace qwenrt::cpu {

// For one type of weights.
struct ProductKernels {
    // Stores row * norm * factor as one token's inputs, in the form that `multiply` reads. `norm` may be null.
    void (*prepare)(const float* row, const float* norm, float factor, const Inputs& inputs, int token);
    // sums[tokens][strip_rows] += the strip times the inputs of `tokens` tokens.
    void (*multiply)(const std::byte* strip, const Inputs& inputs, int first_token, int tokens, float* sums);
    // Decodes one row of a strip.
    void (*read_row)(const std::byte* strip, int columns, int row, float* values);
    // Runs about a millisecond of the product's multiply-add instructions, and returns their operations.
    double (*peak)();
    // What `prepare` stores for one token's slab.
    std::size_t slab_input_bytes;
    int largest_input_code = 0;  // for quantized weights

    // Where `prepare` stores a token's chunk, and after it the rest of its slab.
    [[nodiscard]] std::byte* input_at(const Inputs& inputs, int column, int token) const {
        const std::size_t slab = static_cast<std::size_t>(column / slab_columns) * inputs.tokens + token;
        return inputs.data + slab_input_bytes * (slab * slab_columns + column % slab_columns) / slab_columns;
    }
};

struct Kernels {
    std::array<ProductKernels, tensor_types.size()> products;
    float (*sum_of_squares)(const float* values, int count);
    // out[tokens][count of strip_rows] = or += sums + bias. For SwiGLU, `sums` is the gate's and then the other part's.
    void (*finish_strip)(Epilogue epilogue, const float* sums, const float* bias, int tokens, int count, float* out,
                         std::size_t out_stride);

    AttentionKernels attention;
    DeltaNetKernels delta_net;

    // Fetches memory in `streams` interleaved runs, and does nothing with it.
    void (*read_streams)(const std::byte* memory, std::size_t bytes, int streams);

    [[nodiscard]] const ProductKernels& product(TensorType type) const {
        return products[static_cast<std::size_t>(type)];
    }
};

// Whether a core needs several streams, in different pages, to reach its memory bandwidth. Results do not depend on it.
extern const bool wants_several_streams;
// Whether it adds 512-bit vectors on other pipes than it multiplies them on. Nor do they depend on this.
extern const bool has_spare_adders;

// Call these only on a machine that has the tier.
Kernels portable_kernels();
Kernels avx2_kernels();
Kernels avxvnni_kernels();
Kernels avx512_kernels();
ProductKernels avx512_bf16_product();
Kernels neon_kernels();

}  // namespace qwenrt::cpu
