// Attention over the cache.
#include <algorithm>
#include <utility>

#include "core/base/numbers.h"
#include "cuda/kernels/float_attention.cuh"
#include "cuda/kernels/tensor_attention.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

__global__ void __launch_bounds__(attention_threads, 2) float_attention(const Attention attention, int first_tile) {
    constexpr int count = float_prompt_queries / attention_warps;
    await_previous_kernel();
    const BlockQueries queries(attention, first_tile);
    FloatQueries<count> own(attention, queries);
    own.attend(attention, queries, 0, queries.end());
#pragma unroll
    for (int q = 0; q < count; ++q) {
        if (own.index(q) >= queries.count()) break;
        const Query query = queries[own.index(q)];
        own.write(q, 1 / own.total(q), gates_of(attention, query), head_of(attention, query));
    }
}

// --- Decode rows ---

// The grid has `count` splits for every row. How a row uses them depends on its own length alone.
struct Splits {
    __device__ int keys_each(int length) const {
        return (length + count * float_tile_keys - 1) / (count * float_tile_keys) * float_tile_keys;
    }

    // The unnormalized head, then its greatest score and its softmax's denominator.
    __device__ float* partial(const Attention& attention, const Query& query, int split) const {
        const std::size_t head = static_cast<std::size_t>(query.row - first_row) * attention.heads + query.head;
        return partials + (head * count + split) * (attention.head_size + 2);
    }

    float* partials;
    int first_row;
    int count;
};

constexpr int split_blocks = 4;  // that a multiprocessor runs at once

__global__ void __launch_bounds__(attention_threads, split_blocks)
    split_attention(const Attention attention, int first_tile, const Splits splits) {
    constexpr int count = decode_tile_queries / attention_warps;
    const BlockQueries queries(attention, first_tile);
    const int split = static_cast<int>(blockIdx.z);
    const int length = queries.end();
    const int begin = split * splits.keys_each(length);
    await_previous_kernel();
    if (begin >= length) return;

    FloatQueries<count> own(attention, queries);
    own.attend(attention, queries, begin, min(begin + splits.keys_each(length), length));
#pragma unroll
    for (int q = 0; q < count; ++q) {
        if (own.index(q) >= queries.count()) break;
        float* partial = splits.partial(attention, queries[own.index(q)], split);
        own.write(q, 1, nullptr, partial);
        if (lane_index() == 0)
            element<float2>(partial + attention.head_size) = make_float2(own.maximum(q), own.total(q));
    }
}

constexpr int join_warps = 8;

// A block for each 32 columns of each head. Its warps share out the splits, so that all loads are in flight at once.
__global__ void __launch_bounds__(join_warps* warp_size) join_splits(const Attention attention, const Splits splits) {
    constexpr int splits_each = max_splits / join_warps;
    const int row = splits.first_row + static_cast<int>(blockIdx.z);
    const Query query{row, static_cast<int>(blockIdx.y), attention.tables.rows[row].position};
    const int used = query.position / splits.keys_each(query.position + 1) + 1;
    const int column = static_cast<int>(blockIdx.x) * warp_size + lane_index();
    const Softmax softmax(attention.head_size);
    await_previous_kernel();

    float values[splits_each];
    float2 summaries[splits_each];
    float maximum = negative_infinity();
#pragma unroll
    for (int i = 0; i < splits_each; ++i) {
        const float* partial = splits.partial(attention, query, min(warp_index() + i * join_warps, used - 1));
        values[i] = partial[column];
        summaries[i] = element<float2>(partial + attention.head_size);
        maximum = fmaxf(maximum, summaries[i].x);
    }
    float4 share = make_float4(0, 0, maximum, 0);  // the sum, the denominator and their maximum
#pragma unroll
    for (int i = 0; i < splits_each; ++i) {
        const float weight = warp_index() + i * join_warps < used ? softmax(summaries[i].x, maximum) : 0;
        share.x = fmaf(weight, values[i], share.x);
        share.y = fmaf(weight, summaries[i].y, share.y);
    }
    float4* shares = reinterpret_cast<float4*>(shared_memory()) + lane_index();
    shares[warp_index() * warp_size] = share;
    __syncthreads();
    if (warp_index() != 0) return;

    for (int warp = 1; warp < join_warps; ++warp) maximum = fmaxf(maximum, shares[warp * warp_size].z);
    float sum = 0;
    float total = 0;
    for (int warp = 0; warp < join_warps; ++warp) {
        share = shares[warp * warp_size];
        const float weight = softmax(share.z, maximum);
        sum = fmaf(weight, share.x, sum);
        total = fmaf(weight, share.y, total);
    }
    const float* gates = gates_of(attention, query);
    head_of(attention, query)[column] = gates == nullptr ? sum / total : gated(sum / total, gates[column]);
}

struct PromptKernel {
    void (*kernel)(Attention, int);
    std::size_t shared_bytes;
};

template <Tier tier, int head_size, int sixteens = 1>
PromptKernel tensor_kernel(const PageLayout& layout) {
    // An 8-bit cache leaves no registers for 32 queries.
    const auto with_int8 = tensor_attention<tier, head_size, sixteens, sixteens == 1>;
    return {layout.int8_keys || layout.int8_values ? with_int8 : tensor_attention<tier, head_size, sixteens, false>,
            TensorTiling<tier, head_size, sixteens>::bytes};
}

using Narrow = TensorTiling<Tier::ampere, 128, 1>;
using Wide = TensorTiling<Tier::ampere, 128, 2>;

PromptKernel prompt_kernel(Tier tier, const Attention& attention, int tile_queries) {
    const int size = attention.head_size;
    const PageLayout& layout = attention.layout;
    if (!attends_on_tensor_cores(tier, size))
        return {float_attention, float_attention_bytes(float_prompt_queries, size)};
    if (size == 256)
        return (tier == Tier::turing ? tensor_kernel<Tier::turing, 256> : tensor_kernel<Tier::ampere, 256>)(layout);
    if (tier == Tier::turing)
        return (size == 64 ? tensor_kernel<Tier::turing, 64> : tensor_kernel<Tier::turing, 128>)(layout);
    if (tile_queries == Wide::queries)
        return (size == 64 ? tensor_kernel<Tier::ampere, 64, 2> : tensor_kernel<Tier::ampere, 128, 2>)(layout);
    return (size == 64 ? tensor_kernel<Tier::ampere, 64> : tensor_kernel<Tier::ampere, 128>)(layout);
}

}  // namespace

void launch_decode_attention(const Queue& queue, const Attention& attention, int first_row, int rows, float* partials) {
    const int row_tiles = ceil_div(attention.heads / attention.kv_heads, decode_tile_queries);
    // One deep row gives each multiprocessor about as many blocks as it can run.
    const int wanted = split_blocks * queue.hardware.multiprocessors / (row_tiles * attention.kv_heads);
    const Splits splits{partials, first_row, std::clamp(wanted, 1, max_splits)};
    launch(queue, split_attention,
           {dim3(attention.kv_heads, rows * row_tiles, splits.count), attention_threads,
            float_attention_bytes(decode_tile_queries, attention.head_size)},
           attention, first_row * row_tiles, splits);

    constexpr int threads = join_warps * warp_size;
    const dim3 blocks(attention.head_size / warp_size, attention.heads, rows);
    launch(queue, join_splits, {blocks, threads, threads * sizeof(float4)}, attention, splits);
}

int prompt_tile_queries(const Hardware& hardware, const DeviceShape& shape, int queries) {
    if (!attends_on_tensor_cores(hardware.tier, shape.head_size)) return float_prompt_queries;
    // Wide tiles pay where each multiprocessor can run two, and has two to run.
    const bool wide = hardware.tier == Tier::bf16 && shape.head_size <= 128 && shape.key_cache == TensorType::f16 &&
                      shape.value_cache == TensorType::f16 &&
                      std::cmp_greater(hardware.shared_bytes, 2 * Wide::bytes) &&
                      queries / Wide::queries * shape.kv_heads >= 2 * hardware.multiprocessors;
    return wide ? Wide::queries : Narrow::queries;
}

void launch_prompt_attention(const Queue& queue, const Attention& attention, int tile_queries, int first_tile,
                             int tiles) {
    const auto [kernel, shared_bytes] = prompt_kernel(queue.hardware.tier, attention, tile_queries);
    constexpr int max_grid_rows = 65535;
    for (int done = 0; done < tiles; done += max_grid_rows) {
        const dim3 blocks(attention.kv_heads, std::min(tiles - done, max_grid_rows));
        launch(queue, kernel, {blocks, attention_threads, shared_bytes}, attention, first_tile + done);
    }
}

}  // namespace qwenrt::cuda
