// The kernels that make one pass over rows.
#include "core/base/numbers.h"
#include "cuda/kernels/product.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

constexpr int threads = 256;
constexpr int warps = threads / warp_size;

__device__ __forceinline__ int grid_column() { return static_cast<int>(blockIdx.y) * threads + thread_index(); }

// A thread for each column of `rows` rows.
Grid column_grid(int rows, int columns) { return {dim3(rows, ceil_div(columns, threads)), threads}; }

// --- Embedding ---

template <TensorType type>
__device__ __forceinline__ void decode_group(const PackedMatrix& table, unsigned index, int group, float* out) {
    using F = Format<type>;
    if constexpr (F::has_integers) {
        const RawGroup raw = load_group<type>(table, index);
        const Codes codes = unpack_codes<type>(raw);
        const float2 scales = unpack_scales<type>(raw, group);
#pragma unroll
        for (int first = 0; first < group_size; first += 8) {
            const float scale = F::has_half_scales && first >= group_size / 2 ? scales.y : scales.x;
            Eight values;
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                const float code = static_cast<std::int8_t>(codes.words[(first + i) / 4] >> (i % 4 * 8));
                values.at[i] = F::has_minimum ? fmaf(scale, code + 128, scales.y) : scale * code;
                if constexpr (F::has_half_minimums) {
                    const auto minimum = static_cast<float>(half_minimum(scales, first / 16) & 15);
                    values.at[i] += block_minimum(scales) * minimum;
                }
            }
            store_eight(out + first, values);
        }
    } else {
#pragma unroll
        for (int i = 0; i < group_size / 8; ++i) {
            const RawEight raw = load_raw_eight<type>(table, std::size_t{index} * 4 + i);
            store_eight(out + 8 * i, unpack_eight<type>(raw));
        }
    }
}

__global__ void __launch_bounds__(threads) embed(const PackedMatrix table, const RowEntry* entries, float* out) {
    await_previous_kernel();
    const int groups = table.columns / group_size;
    const int group = grid_column();
    if (group >= groups) return;
    const unsigned index = static_cast<unsigned>(entries[blockIdx.x].token) * groups + group;
    out += (std::size_t{blockIdx.x} * groups + group) * group_size;
    visit_plane_type(table.type, [&](auto type) { decode_group<decltype(type)::value>(table, index, group, out); });
}

// Kept rows rise, so a thread that walks down its column never overwrites what it has yet to move.
__global__ void __launch_bounds__(threads) keep_rows(const RowEntry* entries, int rows, float* matrix, int width) {
    await_previous_kernel();
    const int column = grid_column();
    if (column >= width) return;
    for (std::size_t row = 0; row < static_cast<std::size_t>(rows); ++row) {
        matrix[row * width + column] = matrix[static_cast<std::size_t>(entries[row].kept_row) * width + column];
    }
}

// --- Around a prompt product ---

struct RowSummary {
    float squares[warps];
    std::uint32_t magnitudes[warps];
};

// The power of two that brings the row's greatest magnitude into [2^14, 2^15), so that no outlier overflows float16.
__device__ __forceinline__ float float16_scale(const ProductInput& input, int row, RowSummary& summary) {
    std::uint32_t greatest = 0;
    scan_row(input, row, [&](int /*column*/, const Eight& values, bool /*valid*/) {
        greatest = max(greatest, greatest_magnitude(values));
    });
    greatest = lane_max(greatest);
    if (lane_index() == 0) summary.magnitudes[warp_index()] = greatest;
    __syncthreads();
    for (const std::uint32_t magnitude : summary.magnitudes) greatest = max(greatest, magnitude);
    const std::uint32_t biased_exponent = max(greatest >> 23, 32U);
    return __uint_as_float((127 + 14 + 127 - biased_exponent) << 23);
}

__global__ void __launch_bounds__(threads)
    round_rows(const ProductInput input, TensorType type, bool to_int8, const RoundedRows out) {
    await_previous_kernel();
    RowSummary& summary = element<RowSummary>(shared_memory());
    const int row = static_cast<int>(blockIdx.x);
    const int source = source_row(input.slot_rows, row);
    const float scale = type == TensorType::f16 ? float16_scale(input, source, summary) : 1;
    const float squares = scan_row(input, source, [&](int column, const Eight& values, bool valid) {
        const std::size_t index = (static_cast<std::size_t>(row) * input.columns + column) / 8;
        if (to_int8) {
            const QuantizedEight rounded = quantize(values);
            std::byte* scales = out.values + static_cast<std::size_t>(out.rows) * out.columns;
            if (valid) element<uint2>(out.values, index) = rounded.codes;
            if (valid && index % 4 == 0) element<float2>(scales, index / 4) = rounded.scales;
        } else if (valid && type == TensorType::f32) {
            store_eight(out.values + index * sizeof(Eight), values);
        } else if (valid) {
            element<uint4>(out.values, index) = round_to_16_bits(type, values, scale);
        }
    });
    if (lane_index() == 0) summary.squares[warp_index()] = squares;
    __syncthreads();
    if (thread_index() == 0) out.factors[row] = norm_factor(input, summary.squares) / scale;
}

// Four outputs to a thread keep enough loads in flight to fill the memory bus.
constexpr int finish_outputs = 4;

__global__ void __launch_bounds__(threads)
    finish_products(const float* factors, const float* products, int outputs, const Destination out) {
    await_previous_kernel();
    const int row = static_cast<int>(blockIdx.x);
    const int first = static_cast<int>(blockIdx.y) * threads * finish_outputs + thread_index();
    float values[finish_outputs] = {};
    float previous[finish_outputs] = {};
#pragma unroll
    for (int i = 0; i < finish_outputs; ++i) {
        const int output = first + i * threads;
        if (output >= outputs) continue;
        values[i] = products[static_cast<std::size_t>(row) * outputs + output] * factors[row] + bias_at(out, output);
        previous[i] = previous_output(out, row, output);
    }
#pragma unroll
    for (int i = 0; i < finish_outputs; ++i) {
        const int output = first + i * threads;
        if (output < outputs) output_at(out, row, output) = combine(out.combine, previous[i], values[i]);
    }
}

}  // namespace

cudaError_t get_kernel_attributes(cudaFuncAttributes& attributes) { return cudaFuncGetAttributes(&attributes, embed); }

void launch_embed(const Queue& queue, const PackedMatrix& table, const RowEntry* entries, int rows, float* out) {
    launch(queue, embed, column_grid(rows, table.columns / group_size), table, entries, out);
}

void launch_keep_rows(const Queue& queue, const RowEntry* entries, int rows, float* matrix, int width) {
    launch(queue, keep_rows, column_grid(1, width), entries, rows, matrix, width);
}

void launch_round_rows(const Queue& queue, const ProductInput& input, TensorType weights, const RoundedRows& out) {
    launch(queue, round_rows, {dim3(input.rows), threads, sizeof(RowSummary)}, input, weights,
           traits(weights).has_integers(), out);
}

void launch_finish_products(const Queue& queue, const RoundedRows& input, const float* products, int outputs,
                            const Destination& out) {
    launch(queue, finish_products, column_grid(input.rows, ceil_div(outputs, finish_outputs)), input.factors, products,
           outputs, out);
}

}  // namespace qwenrt::cuda
