// What comes before attention: QK-norm, RoPE and the cache write.
//
// A block has one head of one row of qkv, and thread i its pair (i, i + head_size / 2). The threads that fill up the
// last warp hold zeros.
#include "core/numbers.h"
#include "cuda/kernels/key_tiles.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

__device__ __forceinline__ float2 own_pair(const float* head, int head_size) {
    const int half = head_size / 2;
    return thread_index() < half ? make_float2(head[thread_index()], head[thread_index() + half]) : make_float2(0, 0);
}

// The cosine and the sine.
__device__ __forceinline__ float2 turn_at(const HeadTurns& turns, int position, int head_size) {
    const float angle = static_cast<float>(position) * turns.frequencies[min(thread_index(), head_size / 2 - 1)];
    return make_float2(cosf(angle) * turns.magnitude, sinf(angle) * turns.magnitude);
}

__device__ __forceinline__ float2 rotated(float2 pair, float2 turn) {
    return make_float2(pair.x * turn.x - pair.y * turn.y, pair.y * turn.x + pair.x * turn.y);
}

// Every thread gets the warps' values, combined in order.
template <class T, class Combine>
__device__ __forceinline__ T across_warps(T value, const Combine& combine) {
    T* shared = reinterpret_cast<T*>(shared_memory());
    if (lane_index() == 0) shared[warp_index()] = value;
    __syncthreads();
    value = shared[0];
    for (int warp = 1; warp < block_warps(); ++warp) value = combine(value, shared[warp]);
    __syncthreads();
    return value;
}

__device__ __forceinline__ float2 normalized(float2 pair, const float* norm, float epsilon, int head_size) {
    const float2 weights = own_pair(norm, head_size);
    const float squares =
        across_warps(lane_sum(fmaf(pair.x, pair.x, pair.y * pair.y)), [](float a, float b) { return a + b; });
    const float factor = 1 / sqrtf(squares / static_cast<float>(head_size) + epsilon);
    return make_float2(pair.x * factor * weights.x, pair.y * factor * weights.y);
}

__global__ void rope(const Attention attention, const HeadTurns turns, const float* qkv) {
    const int head_size = attention.head_size;
    const int half = head_size / 2;
    const int row = static_cast<int>(blockIdx.x);
    const int head = static_cast<int>(blockIdx.y);
    const int kv_head = head - attention.heads;
    const int i = thread_index();
    const RowEntry entry = attention.tables.rows[row];
    const float2 turn = turn_at(turns, entry.position, head_size);
    await_previous_kernel();

    float2 pair = own_pair(qkv + (std::size_t{blockIdx.x} * gridDim.y + head) * head_size, head_size);
    const bool is_value = kv_head >= attention.kv_heads;
    if (!is_value) {
        const float* norm = kv_head < 0 ? turns.query_norm : turns.key_norm;
        if (turns.qk_norm == QkNorm::before_rope) pair = normalized(pair, norm, turns.norm_epsilon, head_size);
        pair = rotated(pair, turn);
        if (turns.qk_norm == QkNorm::after_rope) pair = normalized(pair, norm, turns.norm_epsilon, head_size);
    }
    if (i >= half) return;
    if (kv_head < 0) {
        float* out = head_of(attention, {row, head, entry.position});
        out[i] = pair.x;
        out[i + half] = pair.y;
    } else {
        std::uint16_t* out = cached_key(attention, entry.page, kv_head % attention.kv_heads, entry.position);
        if (is_value) out += page_tokens * head_size;
        const std::uint32_t halves = pack_halves(pair.x, pair.y);
        out[i] = static_cast<std::uint16_t>(halves);
        out[i + half] = static_cast<std::uint16_t>(halves >> 16);
    }
}

}  // namespace

void launch_rope(const Queue& queue, const Attention& attention, const HeadTurns& turns, const float* qkv, int rows) {
    const dim3 blocks(rows, attention.heads + 2 * attention.kv_heads);
    const int threads = round_up(attention.head_size / 2, warp_size);
    launch(queue, rope, {blocks, threads, threads * sizeof(float2)}, attention, turns, qkv);
}

}  // namespace qwenrt::cuda
