// What comes before attention: QK-norm, RoPE and the cache write.
//
// A block has one head of one row of qkv, and thread i its pair (i, i + head_size / 2). The threads that fill up the
// last warp hold zeros.
#include "core/base/numbers.h"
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

// The Hadamard transform of page_layout.h.
__device__ __forceinline__ float2 mixed(float2 pair, int run) {
    float2* shared = reinterpret_cast<float2*>(shared_memory());
    for (int distance = 1; distance < run; distance *= 2) {
        shared[thread_index()] = pair;
        __syncthreads();
        const float2 other = shared[thread_index() ^ distance];
        __syncthreads();
        const float sign = (thread_index() & distance) == 0 ? 1 : -1;
        pair = make_float2(fmaf(sign, pair.x, other.x), fmaf(sign, pair.y, other.y));
    }
    const float factor = 1 / sqrtf(static_cast<float>(2 * run));
    return make_float2((pair.x + pair.y) * factor, (pair.x - pair.y) * factor);
}

__device__ __forceinline__ void write_floats(float2 pair, float* head, int head_size) {
    if (thread_index() >= head_size / 2) return;
    head[thread_index()] = pair.x;
    head[thread_index() + head_size / 2] = pair.y;
}

__device__ __forceinline__ void write_halves(float2 pair, std::byte* rows, int slot, int head_size) {
    if (thread_index() >= head_size / 2) return;
    const std::uint32_t halves = pack_halves(pair.x, pair.y);
    std::uint16_t* out = &element<std::uint16_t>(rows, slot * head_size + thread_index());
    out[0] = static_cast<std::uint16_t>(halves);
    out[head_size / 2] = static_cast<std::uint16_t>(halves >> 16);
}

__device__ __forceinline__ void write_codes(float2 pair, std::byte* rows, std::byte* scales, int slot, int head_size) {
    // Magnitudes are compared as integers, where a NaN is the largest: it reaches the scale and is not lost.
    const unsigned magnitude = max(__float_as_uint(pair.x) & 0x7fffffffU, __float_as_uint(pair.y) & 0x7fffffffU);
    const float largest =
        __uint_as_float(across_warps(lane_max(magnitude), [](unsigned a, unsigned b) { return max(a, b); }));
    if (thread_index() >= head_size / 2) return;
    if (thread_index() == 0) element<float>(scales, slot) = largest / 127;
    const float inverse = largest > 1e-36F ? 127 / largest : 0;
    // Floats near 2^23 are one apart, so the sum is rounded, and its low byte is the code's.
    const auto code = [&](float value) { return __float_as_uint(value * inverse + (0x1p23F + code_offset)) & 0xff; };
    element<std::uint16_t>(rows, slot * head_size / 2 + thread_index()) =
        static_cast<std::uint16_t>(code(pair.x) | code(pair.y) << 8);
}

// `key` is mixed already.
__device__ __forceinline__ void write_int8_key(const Attention& attention, const HeadTurns& turns, int run, float2 key,
                                               std::byte* page, int kv_head, int position) {
    const int head_size = attention.head_size;
    const int slot = position % page_tokens;
    float2 centre = make_float2(0, 0);
    if (turns.key_centre != nullptr) {
        const float2 unturned = own_pair(turns.key_centre + kv_head * head_size, head_size);
        centre = mixed(rotated(unturned, turn_at(turns, position - slot, head_size)), run);
    }
    if (slot == 0) write_floats(centre, &element<float>(page + attention.layout.key_centre), head_size);
    write_codes(make_float2(key.x - centre.x, key.y - centre.y), page, page + attention.layout.key_scales, slot,
                head_size);
}

// `run` is mixing_run().
__global__ void rope(const Attention attention, const HeadTurns turns, int run, const float* qkv) {
    const PageLayout& layout = attention.layout;
    const int head_size = attention.head_size;
    const int row = static_cast<int>(blockIdx.x);
    const int head = static_cast<int>(blockIdx.y);
    const bool is_query = head < attention.heads;
    const bool is_value = head >= attention.heads + attention.kv_heads;
    const RowEntry entry = attention.tables.rows[row];
    const float2 turn = turn_at(turns, entry.position, head_size);
    await_previous_kernel();

    float2 pair = own_pair(qkv + (std::size_t{blockIdx.x} * gridDim.y + head) * head_size, head_size);
    if (!is_value) {
        const float* norm = is_query ? turns.query_norm : turns.key_norm;
        if (turns.qk_norm == QkNorm::before_rope) pair = normalized(pair, norm, turns.norm_epsilon, head_size);
        pair = rotated(pair, turn);
        if (turns.qk_norm == QkNorm::after_rope) pair = normalized(pair, norm, turns.norm_epsilon, head_size);
        if (layout.int8_keys) pair = mixed(pair, run);
    }
    if (is_query) return write_floats(pair, head_of(attention, {row, head, entry.position}), head_size);

    const int kv_head = (head - attention.heads) % attention.kv_heads;
    const int slot = entry.position % page_tokens;
    std::byte* page = cached_head(attention, entry.page, kv_head);
    if (is_value && layout.int8_values) {
        write_codes(pair, page + layout.values, page + layout.value_scales, slot, head_size);
    } else if (!is_value && layout.int8_keys) {
        write_int8_key(attention, turns, run, pair, page, kv_head, entry.position);
    } else {
        write_halves(pair, page + (is_value ? layout.values : 0), slot, head_size);
    }
}

}  // namespace

void launch_rope(const Queue& queue, const Attention& attention, const HeadTurns& turns, const float* qkv, int rows) {
    const dim3 blocks(rows, attention.heads + 2 * attention.kv_heads);
    const int threads = round_up(attention.head_size / 2, warp_size);
    launch(queue, rope, {blocks, threads, threads * sizeof(float2)}, attention, turns, mixing_run(attention.head_size),
           qkv);
}

}  // namespace qwenrt::cuda
