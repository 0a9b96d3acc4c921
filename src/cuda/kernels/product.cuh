// The arithmetic that decode and prompt products share.
#pragma once

#include "cuda/kernels.h"
#include "cuda/kernels/planes.cuh"

namespace qwenrt::cuda {

// --- Experts ---

// Without a list, all `rows` are one group.
__device__ __forceinline__ ExpertGroup group_at(const ExpertGroups& groups, unsigned index, int rows) {
    if (groups.list == nullptr) return {0, 0, rows};
    const int4 group = __ldcg(&element<int4>(groups.list, index));
    // The shuffles show the compiler that all lanes agree.
    return {__shfl_sync(all_lanes, group.x, 0), __shfl_sync(all_lanes, group.y, 0), __shfl_sync(all_lanes, group.z, 0)};
}

// Whether a kernel may fetch weights before it awaits the previous one.
__device__ __forceinline__ bool knows_weights(const ExpertGroups& groups) {
    return groups.list == nullptr || groups.is_settled;
}

__device__ __forceinline__ int source_row(const int* slot_rows, int row) {
    return slot_rows == nullptr ? row : slot_rows[row];
}

// --- Input ---

__device__ __forceinline__ const float* row_values(const ProductInput& input, int row) {
    return input.values + static_cast<std::size_t>(row) * input.columns;
}

__device__ __forceinline__ Eight load_input(const ProductInput& input, int row, int column) {
    return load_eight(row_values(input, row) + column);
}

// The inputs that eight stored columns multiply.
__device__ __forceinline__ Eight gather_input(const ProductInput& input, int row, int column) {
    if (input.column_order == nullptr) return load_input(input, row, column);
    const float* values = row_values(input, row);
    const int4 low = element<int4>(input.column_order + column, 0);
    const int4 high = element<int4>(input.column_order + column, 1);
    return {{values[low.x], values[low.y], values[low.z], values[low.w], values[high.x], values[high.y], values[high.z],
             values[high.w]}};
}

// Applies the norm's weights. Its division waits for the finished sum, so that one pass over the row is enough.
__device__ __forceinline__ Eight weigh(const ProductInput& input, int column, Eight values) {
    if (input.norm == nullptr) return values;
    const Eight weights = load_eight(input.norm + column);
#pragma unroll
    for (int i = 0; i < 8; ++i) values.at[i] *= weights.at[i];
    return values;
}

// What multiplies a row's finished sums, given its sum of squares.
__device__ __forceinline__ float norm_factor(const ProductInput& input, float squares) {
    return 1 / sqrtf(squares / static_cast<float>(input.columns) + input.norm_epsilon);
}

// Given each warp's share of that.
__device__ __forceinline__ float norm_factor(const ProductInput& input, const float* warp_squares) {
    if (input.norm == nullptr) return 1;
    float squares = 0;
    for (int warp = 0; warp < block_warps(); ++warp) squares += warp_squares[warp];
    return norm_factor(input, squares);
}

// As bits, among which NaN is the greatest, so that it reaches the result.
__device__ __forceinline__ std::uint32_t greatest_magnitude(const Eight& values) {
    std::uint32_t greatest = 0;
#pragma unroll
    for (const float value : values.at) greatest = max(greatest, __float_as_uint(value) & 0x7fffffffU);
    return greatest;
}

__device__ __forceinline__ uint4 round_to_16_bits(TensorType type, const Eight& values, float scale) {
    std::uint32_t words[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        const float low = values.at[2 * i] * scale;
        const float high = values.at[2 * i + 1] * scale;
        words[i] = type == TensorType::f16 ? pack_halves(low, high) : pack_bf16(low, high);
    }
    return make_uint4(words[0], words[1], words[2], words[3]);
}

struct QuantizedEight {
    uint2 codes;
    float2 scales;  // the group's scale, and the sum of its rounded values
};

// Four lanes hold a group.
__device__ __forceinline__ QuantizedEight quantize(const Eight& values) {
    const float greatest = __uint_as_float(lane_max<4>(greatest_magnitude(values)));
    const float inverse = greatest < 1e-30F ? 0 : 127 / greatest;
    std::uint32_t words[2] = {};
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        // Floats near 1.5 * 2^23 are whole numbers, so the addition rounds and leaves the code in the low byte.
        words[i / 4] |= (__float_as_uint(values.at[i] * inverse + 0x1.8p23F) & 0xff) << (i % 4 * 8);
    }
    constexpr int ones = 0x01010101;
    const int sum = lane_sum<4>(__dp4a(static_cast<int>(words[0]), ones, __dp4a(static_cast<int>(words[1]), ones, 0)));
    const float scale = greatest / 127;
    return {make_uint2(words[0], words[1]), make_float2(scale, scale * static_cast<float>(sum))};
}

// The block's threads share out a row, eight values each, and call use(column, values, valid) warp by warp. Lanes
// beyond the row's end are not `valid`. Returns the warp's share of the row's sum of squares.
template <class Use>
__device__ __forceinline__ float scan_row(const ProductInput& input, int row, const Use& use) {
    const auto column_from = [&](int first) { return min(first + lane_index() * 8, input.columns - 8); };
    const int start = warp_index() * warp_size * 8;
    const int stride = block_warps() * warp_size * 8;
    float squares = 0;
    Eight next = gather_input(input, row, column_from(start));
    for (int first = start; first < input.columns; first += stride) {
        const int column = column_from(first);
        const bool valid = first + lane_index() * 8 < input.columns;
        const Eight values = next;
        next = gather_input(input, row, column_from(first + stride));
        if (valid) squares = add_products(squares, values, values);
        use(column, weigh(input, column, values), valid);
    }
    return lane_sum(squares);
}

// --- Quantized groups ---

// Integer dot products start from the bits of 1.5 * 2^23. They are then floats already, but for that offset, and need
// no conversion, which runs at a quarter of the speed or less.
inline constexpr int dot_start = 0x4b400000;

// The scale has at most 19 significant bits, so the offset cancels exactly.
__device__ __forceinline__ float scale_dot(int dot, float scale) {
    return fmaf(__int_as_float(dot), scale, -0x1.8p23F * scale);
}

// As unpack_scales(), but with a minimum a weight is x * c + y.
template <TensorType type>
__device__ __forceinline__ float2 product_scales(const RawGroup& raw, int group) {
    float2 scales = unpack_scales<type>(raw, group);
    if constexpr (Format<type>::has_minimum) scales.y = fmaf(128.0F, scales.x, scales.y);
    return scales;
}

// Adds one group's product. Where its halves have a scale each, `second_dot` is the second half's. Where they have a
// minimum each, it is the product of minimum_codes().
template <TensorType type>
__device__ __forceinline__ float add_group(float sum, int dot, int second_dot, float2 weight_scales,
                                           float2 input_scales) {
    sum = fmaf(scale_dot(dot, weight_scales.x), input_scales.x, sum);
    if constexpr (Format<type>::has_half_scales)
        sum = fmaf(scale_dot(second_dot, weight_scales.y), input_scales.x, sum);
    if constexpr (Format<type>::has_half_minimums)
        sum = fmaf(scale_dot(second_dot, block_minimum(weight_scales)), input_scales.x, sum);
    if constexpr (Format<type>::has_minimum) sum = fmaf(weight_scales.y, input_scales.y, sum);
    return sum;
}

// The integer minimum of each weight of a group whose halves have one each.
__device__ __forceinline__ Codes minimum_codes(float2 scales) {
    const std::uint32_t first = half_minimum(scales, 0);
    const std::uint32_t second = half_minimum(scales, 1);
    return {{first, first, first, first, second, second, second, second}};
}

__device__ __forceinline__ int add_half_dot(int dot, const Codes& a, const Codes& b, int half) {
#pragma unroll
    for (int j = 4 * half; j < 4 * half + 4; ++j) {
        dot = __dp4a(static_cast<int>(a.words[j]), static_cast<int>(b.words[j]), dot);
    }
    return dot;
}

__device__ __forceinline__ int add_whole_dot(int dot, const Codes& a, const Codes& b) {
    return add_half_dot(add_half_dot(dot, a, b, 0), a, b, 1);
}

// --- Output ---

__device__ __forceinline__ float swiglu(float gate, float up) { return __fdividef(gate, 1 + __expf(-gate)) * up; }

__device__ __forceinline__ float& output_at(const Destination& out, int row, int output) {
    return out.values[static_cast<std::size_t>(row) * out.stride + output];
}

// What the destination holds that matters to the result.
__device__ __forceinline__ float previous_output(const Destination& out, int row, int output) {
    return out.combine == Combine::store ? 0 : output_at(out, row, output);
}

__device__ __forceinline__ float bias_at(const Destination& out, int output) {
    return out.bias == nullptr ? 0 : out.bias[output];
}

__device__ __forceinline__ float combine(Combine how, float previous, float product) {
    return how == Combine::gate ? swiglu(previous, product) : previous + product;
}

}  // namespace qwenrt::cuda
