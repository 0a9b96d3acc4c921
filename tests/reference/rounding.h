// The roundings that a backend may apply on purpose. The reference applies them too.
#pragma once

namespace qwenrt::reference {

// Of a product's inputs.
enum class Rounding {
    none,
    int8,  // blocks of 32: scale = max|x| / largest_code, code = nearest(x / scale)
    bf16,  // after the norm
    // These two come after the norm's weights, but before its division.
    undivided_bf16,
    undivided_f16,  // of the row times the power of two that brings its greatest magnitude into [2^14, 2^15)
};

// Of quantized weights, to BF16. Each includes those before it.
enum class WeightRounding {
    none,
    block_scales,  // a block's scale and minimum
    group_scales,  // their products with a group's, or with a zero point
    weights,
};

// How one part of a product is computed.
struct Arithmetic {
    Rounding inputs = Rounding::none;
    WeightRounding weights = WeightRounding::none;
    bool tensor_cores = false;  // of floats, which drop bits as they add
    bool bf16_gates = false;    // the sums that SwiGLU takes
    int largest_code = 127;

    bool operator==(const Arithmetic&) const = default;
};

// Besides the rounding of the cache itself.
struct AttentionRounding {
    bool f16_queries = false;  // after RoPE and any mixing, before the division by sqrt(head_size)
    bool f16_probabilities = false;
    bool f16_codes = false;  // an 8-bit cache's codes times their scale
};

}  // namespace qwenrt::reference
