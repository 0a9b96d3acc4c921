// Norm, int8 rounding, product and epilogue of up to eight decode rows in one launch.
//
// The grid is one or two blocks for each multiprocessor. Each block rounds the input into shared memory once. After
// that its warps never meet again: each takes pairs of weight rows, with its lanes side by side along the columns.
// A lane adds up the same terms in the same order whatever the number of rows. Experts' groups have one slot
// each, and share out the grid.
#include <algorithm>

#include "core/base/numbers.h"
#include "cuda/kernels/product.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

// Two blocks fill a multiprocessor's registers. With dependent launch the second is the next kernel's, and a block of
// 14 warps lets an H100 take the 1,792 pairs of a 7B model's width in one round. Older GPUs need more registers a
// thread.
constexpr int warps_for(bool dependent_launch) { return dependent_launch ? 14 : 12; }
constexpr int max_warps = warps_for(true);
constexpr int thread_limit = warps_for(compiled_with_dependent_launch) * warp_size;
constexpr int max_rows = 8;
// Loads of each weight row that a lane has in flight. With 16 bytes each, a block keeps 24 KiB or more on the way.
constexpr int depth = 2;

constexpr int squares_bytes = max_rows * max_warps * sizeof(float);
constexpr int staged_group_bytes = group_size + sizeof(float2);

struct Schedule {
    int pairs;
    bool gated;
    bool has_integers;   // whether any part has
    int prefetch_bytes;  // the most that a warp asks for ahead of time, of each plane
};

// Shared memory. The halves of a group lie apart, so that the lanes of a load read consecutive banks.
struct StagedRows {
    __device__ explicit StagedRows(const ProductInput& input)
        : groups(input.columns / group_size),
          squares(reinterpret_cast<float*>(shared_memory())),
          codes(reinterpret_cast<uint4*>(shared_memory() + squares_bytes)),
          scale_offset(input.rows * 2 * groups) {}

    __device__ uint4& half_group(int row, int group, int half) const {
        return codes[(row * 2 + half) * groups + group];
    }
    __device__ float2& scales(int row, int group) const {
        return element<float2>(codes + scale_offset, row * groups + group);
    }

    int groups;
    float* squares;  // [row][warp]
    uint4* codes;
    int scale_offset;
};

__device__ __forceinline__ void stage_rows(const ProductInput& input, bool has_integers) {
    const StagedRows staged(input);
    for (int row = 0; row < input.rows; ++row) {
        const float squares = scan_row(input, row, [&](int column, const Eight& values, bool valid) {
            if (!has_integers) return;
            const QuantizedEight rounded = quantize(values);
            const int group = column / group_size;
            const int quarter = lane_index() % 4;
            if (valid) element<uint2>(&staged.half_group(row, group, quarter / 2), quarter % 2) = rounded.codes;
            if (valid && quarter == 0) staged.scales(row, group) = rounded.scales;
        });
        if (lane_index() == 0) staged.squares[row * max_warps + warp_index()] = squares;
    }
}

template <TensorType type, int rows>
__device__ __forceinline__ void add_groups(const RawGroup (&raw)[2], const ProductInput& input, int group,
                                           float (&sums)[rows][2]) {
    const StagedRows staged(input);
    const Codes weights[2] = {unpack_codes<type>(raw[0]), unpack_codes<type>(raw[1])};
    const float2 scales[2] = {product_scales<type>(raw[0], group), product_scales<type>(raw[1], group)};
#pragma unroll
    for (int row = 0; row < rows; ++row) {
        if (row > 0 && row >= input.rows) break;
        const Codes codes = join_codes(staged.half_group(row, group, 0), staged.half_group(row, group, 1));
        const float2 input_scales = staged.scales(row, group);
#pragma unroll
        for (int w = 0; w < 2; ++w) {
            constexpr bool apart = Format<type>::has_half_scales;
            const int first =
                apart ? add_half_dot(dot_start, weights[w], codes, 0) : add_whole_dot(dot_start, weights[w], codes);
            int second = 0;
            if constexpr (apart) second = add_half_dot(dot_start, weights[w], codes, 1);
            if constexpr (Format<type>::has_half_minimums)
                second = add_whole_dot(dot_start, minimum_codes(scales[w]), codes);
            sums[row][w] = add_group<type>(sums[row][w], first, second, scales[w], input_scales);
        }
    }
}

// Float weights take the input as it is, through L1.
template <TensorType type, int rows>
__device__ __forceinline__ void add_eights(const RawEight (&raw)[2], const ProductInput& input, int column,
                                           float (&sums)[rows][2]) {
    const Eight weights[2] = {unpack_eight<type>(raw[0]), unpack_eight<type>(raw[1])};
#pragma unroll
    for (int row = 0; row < rows; ++row) {
        if (row > 0 && row >= input.rows) break;
        const Eight values = weigh(input, column, load_input(input, row, column));
#pragma unroll
        for (int w = 0; w < 2; ++w) sums[row][w] = add_products(sums[row][w], weights[w], values);
    }
}

// This lane's share of the products of weight rows `first_output` and the next. A piece is a group, or eight floats.
template <TensorType type, int rows>
__device__ __forceinline__ void multiply_pair(const PackedMatrix& weights, int first_output, const ProductInput& input,
                                              float (&sums)[rows][2]) {
    constexpr bool has_integers = Format<type>::has_integers;
    constexpr int loads = type == TensorType::f32 ? 1 : depth;
    const int pieces = input.columns / (has_integers ? group_size : 8);
    const unsigned starts[2] = {static_cast<unsigned>(first_output) * pieces,
                                static_cast<unsigned>(min(first_output + 1, weights.rows - 1)) * pieces};
#pragma unroll 1
    for (int done = 0; done < pieces; done += loads * warp_size) {
        const int first = done + lane_index();
        std::conditional_t<has_integers, RawGroup, RawEight> raw[loads][2];
#pragma unroll
        for (int i = 0; i < 2 * loads; ++i) {
            const unsigned index = starts[i % 2] + min(first + i / 2 * warp_size, pieces - 1);
            if constexpr (has_integers) {
                raw[i / 2][i % 2] = load_group<type>(weights, index);
            } else {
                raw[i / 2][i % 2] = load_raw_eight<type>(weights, index);
            }
        }
        // Past the row's end, the last piece counts again with weights of zero. Given a branch instead, the compiler
        // would move the later loads behind it, where they would wait for the earlier ones.
#pragma unroll
        for (int i = 0; i < loads; ++i) {
            const int piece = min(first + i * warp_size, pieces - 1);
            if (first + i * warp_size >= pieces) {
                zero_weights(raw[i][0]);
                zero_weights(raw[i][1]);
            }
            if constexpr (has_integers) {
                add_groups<type>(raw[i], input, piece, sums);
            } else {
                add_eights<type>(raw[i], input, piece * 8, sums);
            }
        }
    }
}

// Lane 2 * row + w returns the product of input row `row` and weight row first_output + w.
template <int rows>
__device__ __forceinline__ float pair_product(const PackedMatrix& weights, int first_output,
                                              const ProductInput& input) {
    float sums[rows][2] = {};
    visit_plane_type(weights.type,
                     [&](auto type) { multiply_pair<decltype(type)::value>(weights, first_output, input, sums); });
    float product = 0;
#pragma unroll
    for (int i = 0; i < 2 * rows; ++i) {
        if (i >= 2 * input.rows) break;
        const float sum = lane_sum(sums[i / 2][i % 2]);
        if (lane_index() == i) product = sum;
    }
    return product;
}

// A gated pair is the same two rows of both parts. Otherwise the parts' pairs follow one another.
struct Place {
    int first_part;
    int last_part;
    int first_output;
};

__device__ __forceinline__ Place locate(const DecodeProduct& product, const Schedule& schedule, int pair) {
    if (schedule.gated) return {0, 1, 2 * pair};
    int part = 0;
    int output = 2 * pair;
    while (output >= product.parts[part].weights.rows) output -= product.parts[part++].weights.rows;
    return {part, part, output};
}

__device__ __forceinline__ void prefetch_pair(const DecodeProduct& product, const Schedule& schedule, int first_row,
                                              int pair) {
    if (schedule.prefetch_bytes == 0 || pair >= schedule.pairs || lane_index() != 0) return;
    const Place place = locate(product, schedule, pair);
#pragma unroll 1
    for (int part = place.first_part; part <= place.last_part; ++part) {
        const PackedMatrix& weights = product.parts[part].weights;
        const int rows = min(2, weights.rows - place.first_output);
#pragma unroll
        for (const PackedMatrix::Plane& plane : weights.planes) {
            const std::byte* start =
                plane.data + static_cast<std::size_t>(first_row + place.first_output) * plane.row_bytes;
            const int misalignment = static_cast<int>(reinterpret_cast<std::uintptr_t>(start) % 16);
            const int bytes = min(rows * plane.row_bytes + misalignment, schedule.prefetch_bytes) / 16 * 16;
            if (bytes > 0) prefetch_l2(start - misalignment, bytes);
        }
    }
}

template <int rows>
__global__ void __launch_bounds__(thread_limit, rows == 1 ? 2 : 1)
    decode_product(const DecodeProduct product, const Schedule schedule) {
    const int stride = static_cast<int>(gridDim.x) * block_warps();
    // The shuffle shows the compiler that all lanes agree, which moves their bookkeeping to the uniform datapath.
    const int first_pair = __shfl_sync(all_lanes, static_cast<int>(blockIdx.x + gridDim.x * warp_index()), 0);
    if (!knows_weights(product.groups)) await_previous_kernel();
    const ExpertGroup group = rows == 1 ? group_at(product.groups, blockIdx.y, 1) : ExpertGroup{};
    const int first_row = group.expert * product.groups.expert_rows;
    prefetch_pair(product, schedule, first_row, first_pair);
    await_previous_kernel();

    ProductInput input = product.input;
    if constexpr (rows == 1) {
        input.values = row_values(input, source_row(input.slot_rows, group.first_slot));
        input.rows = 1;
    }
    if (schedule.has_integers || input.norm != nullptr) stage_rows(input, schedule.has_integers);
    __syncthreads();
    const int row = min(lane_index() / 2, input.rows - 1);
    const float factor = norm_factor(input, StagedRows(input).squares + row * max_warps);

    for (int pair = first_pair; pair < schedule.pairs; pair += stride) {
        prefetch_pair(product, schedule, first_row, pair + stride);
        const Place place = locate(product, schedule, pair);
        float gate = 0;
        float value = 0;
#pragma unroll 1
        for (int part = place.first_part; part <= place.last_part; ++part) {
            gate = value;
            value = pair_product<rows>(product.parts[part].weights, first_row + place.first_output, input) * factor;
        }
        const ProductPart& part = product.parts[place.last_part];
        const int output = place.first_output + lane_index() % 2;
        if (lane_index() < 2 * input.rows && output < part.weights.rows) {
            const int slot = group.first_slot + row;
            const float previous = schedule.gated ? gate : previous_output(part.out, slot, output);
            output_at(part.out, slot, output) = combine(part.out.combine, previous, value + bias_at(part.out, output));
        }
    }
}

}  // namespace

int max_decode_rows(const Hardware& hardware, int columns, bool has_integers) {
    if (!has_integers) return max_rows;
    return std::min(max_rows, (hardware.shared_bytes - squares_bytes) / (columns / group_size * staged_group_bytes));
}

void launch_decode_product(const Queue& queue, const DecodeProduct& product) {
    const Hardware& hardware = queue.hardware;
    const ExpertGroups& groups = product.groups;
    const int rows = groups.list != nullptr ? decode_group_slots : product.input.rows;
    Schedule schedule{};
    schedule.gated = product.parts[product.part_count - 1].out.combine == Combine::gate;
    for (int part = 0; part < product.part_count; ++part) {
        const PackedMatrix& weights = product.parts[part].weights;
        if (part == 0 || !schedule.gated)
            schedule.pairs += ceil_div(groups.list != nullptr ? groups.expert_rows : weights.rows, 2);
        schedule.has_integers = schedule.has_integers || traits(weights.type).has_integers();
    }

    const int warps = warps_for(hardware.dependent_launch);
    const int blocks_each = rows == 1 && !hardware.dependent_launch ? 2 : 1;
    const int blocks =
        std::clamp(hardware.multiprocessors * blocks_each / groups.count, 1, ceil_div(schedule.pairs, 4));
    // A warp has the pair that it works on and the next in L2: together, at most half of it.
    if (hardware.dependent_launch) {
        schedule.prefetch_bytes = hardware.l2_bytes / 4 / (groups.count * blocks * warps * (schedule.gated ? 2 : 1));
    }
    const std::size_t staged_groups = schedule.has_integers ? rows * product.input.columns / group_size : 0;
    launch(queue, rows == 1 ? decode_product<1> : decode_product<max_rows>,
           {dim3(blocks, groups.count), warps * warp_size, squares_bytes + staged_groups * staged_group_bytes}, product,
           schedule);
}

}  // namespace qwenrt::cuda
