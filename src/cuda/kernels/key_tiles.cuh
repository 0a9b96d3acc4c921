// What the attention kernels share: a block's queries, and its walk over the paged cache.
#pragma once

#include "cuda/kernels.h"
#include "cuda/kernels/warp.cuh"
#include "cuda/scratch.h"

namespace qwenrt::cuda {

inline constexpr int attention_threads = 128;
inline constexpr int attention_warps = attention_threads / warp_size;

// An 8-bit row holds RoPE's pairs in turn: columns 0, head_size / 2, 1, head_size / 2 + 1, ... Its bytes are the codes
// plus this.
inline constexpr int code_offset = 128;

__device__ __forceinline__ std::byte* cached_head(const Attention& attention, Page page, int kv_head) {
    return attention.cache + (static_cast<std::size_t>(page) * attention.kv_heads + kv_head) * attention.layout.bytes;
}

__device__ __forceinline__ float negative_infinity() { return __uint_as_float(0xff800000); }

// exp((score - maximum) / sqrt(head_size)). Scores are scaled only after the subtraction, as they may be huge.
class Softmax {
public:
    __device__ explicit Softmax(int head_size) : scale_(1.44269504F / sqrtf(static_cast<float>(head_size))) {}
    __device__ float operator()(float score, float maximum) const { return fast_exp2((score - maximum) * scale_); }

private:
    float scale_;
};

struct Query {
    int row;
    int head;
    int position;
};

// The queries of the block's tile and KV head.
class BlockQueries {
public:
    __device__ BlockQueries(const Attention& attention, int first_tile)
        : tile_(attention.tables.tiles[first_tile + blockIdx.y]),
          pages_(attention.tables.pages + tile_.page_table),
          group_(attention.heads / attention.kv_heads) {}

    static __device__ int kv_head() { return static_cast<int>(blockIdx.x); }
    __device__ int count() const { return tile_.queries; }
    __device__ Page page(int position) const { return pages_[position / page_tokens]; }
    // One more than the last position that any of them sees.
    __device__ int end() const { return (*this)[count() - 1].position + 1; }

    __device__ int group() const { return group_; }
    // A query sees the key n places after `position` if n * group() is at most this. That takes no division.
    __device__ int sight(int index, int position) const {
        return tile_.first_query + index - (position - tile_.first_position) * group_;
    }

    // Beyond the count, the last one again.
    __device__ Query operator[](int index) const {
        const int query = tile_.first_query + min(index, count() - 1);
        const int row = query / group_;
        return {tile_.first_row + row, kv_head() * group_ + query % group_, tile_.first_position + row};
    }

private:
    QueryTile tile_;
    const Page* pages_;
    int group_;
};

__device__ __forceinline__ float* head_of(const Attention& attention, const Query& query) {
    return attention.out + (static_cast<std::size_t>(query.row) * attention.heads + query.head) * attention.head_size;
}

// Heads count from the first query, so that keys and values follow, and any gates are below 0.
__device__ __forceinline__ const float* input_head(const Attention& attention, std::size_t row, int head) {
    const int row_heads = attention.gate_heads + attention.heads + 2 * attention.kv_heads;
    return attention.qkv + (row * row_heads + (attention.gate_heads + head)) * attention.head_size;
}

// A query's gates, or null.
__device__ __forceinline__ const float* gates_of(const Attention& attention, const Query& query) {
    return attention.gate_heads == 0 ? nullptr : input_head(attention, query.row, query.head - attention.heads);
}

__device__ __forceinline__ float gated(float value, float gate) { return __fdividef(value, 1 + __expf(-gate)); }

// Two neighbouring columns of a head, with any gates.
__device__ __forceinline__ float2 gated(float2 pair, const float* gates, int column) {
    if (gates == nullptr) return pair;
    const float2 own = element<float2>(gates + column);
    return make_float2(gated(pair.x, own.x), gated(pair.y, own.y));
}

// Two neighbouring columns of a head.
__device__ __forceinline__ void write_result(const Attention& attention, const Query& query, int column, float2 pair) {
    const Operand& next = attention.next;
    if (next.values == nullptr) {
        element<float2>(head_of(attention, query) + column) = pair;
    } else {
        const std::size_t index =
            next.index(query.row - attention.next_first_row, query.head * attention.head_size + column);
        element<std::uint32_t>(next.values + index) = pack_bf16(pair.x, pair.y);
    }
}

// In 16-byte pieces. The padding spreads eight rows over all banks.
__host__ __device__ constexpr int key_stride(int head_size) { return head_size / 8 + 1; }

// A tile of keys and one of values, then for 8-bit ones the scales of both and the keys' centre.
template <int tile_keys>
__host__ __device__ constexpr std::size_t key_tiles_bytes(int head_size) {
    return sizeof(uint4) * 2 * tile_keys * key_stride(head_size) + sizeof(float) * (2 * tile_keys + head_size);
}

// The keys or the values of some positions, as float16 rows in shared memory. A block or a warp of `threads` copies
// them, eight threads to a row. Without `int8`, the cache is known to be float16, and the head size a constant
// multiple of 64.
template <int tile_keys, bool are_keys, int threads, bool int8>
class CacheTile {
public:
    // `memory` has key_tiles_bytes().
    __device__ __forceinline__ CacheTile(const PageLayout& layout, int head_size, unsigned char* memory)
        : layout_(layout), head_size_(head_size), memory_(reinterpret_cast<uint4*>(memory)) {}

    __device__ __forceinline__ uint4* rows() const { return tile(are_keys ? 0 : 1); }
    // Of 8-bit keys, whose rows leave it out: float16 would round a large one coarsely. Null for others.
    __device__ __forceinline__ float* centre() const {
        return is_int8() ? reinterpret_cast<float*>(tile(2)) + 2 * tile_keys : nullptr;
    }

    // Rows from `valid` on become zero: unused slots may hold NaN, which a probability of 0 would not cancel.
    __device__ __forceinline__ void start_copy(const std::byte* page, int slot, int valid) const {
        const std::byte* cached = page + (are_keys ? 0 : layout_.values);
        if (is_int8()) {
            copy_rows(cached + slot * head_size_, head_size_ / 16, valid);
            copy_floats(scales(), page + (are_keys ? layout_.key_scales : layout_.value_scales) + 4 * slot, tile_keys);
            if (are_keys) copy_floats(centre(), page + layout_.key_centre, head_size_);
        } else {
            copy_rows(cached + 2 * slot * head_size_, head_size_ / 8, valid);
        }
        copy_async_commit();
    }

    // After the copy and a barrier. Each piece of 8-bit codes becomes two of float16: in its place, and half a row on.
    __device__ __forceinline__ void expand(int valid) const {
        if (!is_int8()) return;
        const int pieces = head_size_ / 16;
        for_own_pieces(pieces, [&](uint4* place, int row, int /*piece*/) {
            const uint4 codes = *place;
            const float scale = row < valid ? scales()[row] : 0;
            place[0] = decode<0>(codes, scale);
            place[pieces] = decode<1>(codes, scale);
        });
        if constexpr (threads == warp_size) {
            __syncwarp();
        } else {
            __syncthreads();
        }
    }

private:
    __device__ __forceinline__ bool is_int8() const {
        return int8 && (are_keys ? layout_.int8_keys : layout_.int8_values);
    }
    static __device__ __forceinline__ int member() { return threads == warp_size ? lane_index() : thread_index(); }
    __device__ __forceinline__ uint4* tile(int index) const {
        return memory_ + index * tile_keys * key_stride(head_size_);
    }
    __device__ __forceinline__ float* scales() const {
        return reinterpret_cast<float*>(tile(2)) + (are_keys ? 0 : tile_keys);
    }

    // Calls use(place, row, piece) for this thread's share of the first `pieces` of each row.
    template <class Use>
    __device__ __forceinline__ void for_own_pieces(int pieces, const Use& use) const {
        const auto use_column = [&](int piece) {
#pragma unroll
            for (int first = 0; first < tile_keys; first += threads / 8) {
                const int row = first + member() / 8;
                use(&rows()[row * key_stride(head_size_) + piece], row, piece);
            }
        };
        if constexpr (int8) {
#pragma unroll 1
            for (int piece = member() % 8; piece < pieces; piece += 8) use_column(piece);
        } else {
#pragma unroll
            for (int first = 0; first < pieces; first += 8) use_column(first + member() % 8);
        }
    }

    __device__ __forceinline__ void copy_rows(const std::byte* cached, int pieces, int valid) const {
        for_own_pieces(pieces, [&](uint4* place, int row, int piece) {
            copy_async_or_zero(place, &element<uint4>(cached, row * pieces + piece), row < valid);
        });
    }

    static __device__ __forceinline__ void copy_floats(float* shared, const std::byte* cached, int count) {
        for (int i = member(); 4 * i < count; i += threads) copy_async(shared + 4 * i, &element<uint4>(cached, i));
    }

    // The even or the odd bytes. As the low byte of the float 2^23, one converts faster than by the instruction.
    template <int parity>
    static __device__ __forceinline__ uint4 decode(uint4 codes, float scale) {
        const auto pair = [&](std::uint32_t word) {
            const float a = __uint_as_float(__byte_perm(word, 0x4b000000, 0x7440 + parity)) - (0x1p23F + code_offset);
            const float b = __uint_as_float(__byte_perm(word, 0x4b000000, 0x7442 + parity)) - (0x1p23F + code_offset);
            return pack_halves(a * scale, b * scale);
        };
        return make_uint4(pair(codes.x), pair(codes.y), pair(codes.z), pair(codes.w));
    }

    PageLayout layout_;
    int head_size_;
    uint4* memory_;
};

// Calls use_keys(keys, centre or null, first_position), then use_values(values), for each tile of positions
// [begin, end), with a barrier before each call. Values arrive while keys are in use, and the next keys while values
// are. The tiles take the start of shared memory.
template <int tile_keys, bool int8, class UseKeys, class UseValues>
__device__ __forceinline__ void walk_cache(const Attention& attention, const BlockQueries& queries, int head_size,
                                           int begin, int end, const UseKeys& use_keys, const UseValues& use_values) {
    const CacheTile<tile_keys, true, attention_threads, int8> keys(attention.layout, head_size, shared_memory());
    const CacheTile<tile_keys, false, attention_threads, int8> values(attention.layout, head_size, shared_memory());
    const auto locate = [&](int first) { return cached_head(attention, queries.page(first), queries.kv_head()); };
    // A tile starts at a multiple of its size.
    const auto slot = [](int first) { return first & (page_tokens - tile_keys); };

    const std::byte* page = locate(begin);
    keys.start_copy(page, slot(begin), end - begin);
    for (int first = begin; first < end; first += tile_keys) {
        values.start_copy(page, slot(first), end - first);
        const int next = first + tile_keys;
        if (next < end) page = locate(next);
        copy_async_wait<1>();
        __syncthreads();
        keys.expand(end - first);
        use_keys(keys.rows(), keys.centre(), first);
        copy_async_wait<0>();
        __syncthreads();
        if (next < end) keys.start_copy(page, slot(next), end - next);
        values.expand(end - first);
        use_values(values.rows());
        __syncthreads();
    }
}

}  // namespace qwenrt::cuda
