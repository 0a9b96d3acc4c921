// Flash attention for prompt rows on tensor cores.
//
// A warp has 16 queries. For long prompts it has 32, as in FlashAttention-2, since reading keys and values from shared
// memory takes longer than the mmas that use them once.
#pragma once

#include "cuda/kernels/key_tiles.cuh"

namespace qwenrt::cuda {

// `sixteens` counts a warp's queries.
template <Tier tier, int head_size, int sixteens>
struct TensorTiling {
    static constexpr int queries = attention_warps * 16 * sixteens;
    // Sums of 128 floats leave a lane registers for the scores of half a page, and none for its queries, which then
    // follow the key tiles in shared memory. Turing's 64 KiB then hold a quarter of a page.
    static constexpr bool shares_queries = head_size * sixteens > 128;
    static constexpr int keys = page_tokens / (!shares_queries ? 1 : tier == Tier::turing ? 4 : 2);
    static constexpr std::size_t bytes =
        key_tiles_bytes<keys>(head_size) + (shares_queries ? queries * key_stride(head_size) * sizeof(uint4) : 0);
};

// Two mma results side by side: 16 x 16 x 16.
template <Tier tier>
__device__ __forceinline__ void mma_pair(float (&left)[4], float (&right)[4], const std::uint32_t (&a)[4],
                                         const std::uint32_t (&b)[4]) {
    if constexpr (tier == Tier::ampere) {
        mma_f16_m16n8k16(left, a, b[0], b[1]);
        mma_f16_m16n8k16(right, a, b[2], b[3]);
    } else {
        mma_f16_m16n8k8(left, a[0], a[1], b[0]);
        mma_f16_m16n8k8(right, a[0], a[1], b[2]);
        mma_f16_m16n8k8(left, a[2], a[3], b[1]);
        mma_f16_m16n8k8(right, a[2], a[3], b[3]);
    }
}

// Of each 16 queries, a lane has a share of two: q = 2m and 2m + 1 are rows g and g + 8 of mma m.
template <Tier tier, int head_size, int sixteens>
class TensorQueries {
    using Tiling = TensorTiling<tier, head_size, sixteens>;
    static constexpr int tile_keys = Tiling::keys;
    static constexpr int own_queries = 2 * sixteens;
    static constexpr int stride = key_stride(head_size);

public:
    __device__ __forceinline__ TensorQueries(const Attention& attention, const BlockQueries& queries)
        : attention_(attention), block_(queries), first_position_(queries[0].position) {
#pragma unroll
        for (int q = 0; q < own_queries; ++q) {
            maximums_[q] = negative_infinity();
            const float* floats = head_of(attention, queries[index(q)]) + first_column();
#pragma unroll
            for (int eighth = 0; eighth < head_size / 8; ++eighth) {
                const float2 pair = element<float2>(floats + 8 * eighth);
                if constexpr (Tiling::shares_queries) {
                    element<std::uint32_t>(shared_query(index(q)) + eighth, lane_index() % 4) =
                        pack_halves(pair.x, pair.y);
                } else {
                    queries_[q / 2][eighth / 2][eighth % 2 * 2 + q % 2] = pack_halves(pair.x, pair.y);
                }
            }
        }
    }

    __device__ __forceinline__ void use_keys(const uint4* keys, const float* centre, int first_position) {
        float scores[sixteens][tile_keys / 8][4];
#pragma unroll
        for (int q = 0; q < own_queries; ++q) {
            const float start = centre == nullptr ? 0 : centre_score(q, centre);
#pragma unroll
            for (int i = 0; i < tile_keys / 4; ++i) scores[q / 2][i / 2][q % 2 * 2 + i % 2] = start;
        }
        const uint4* own = keys + (lane_index() % 8 + lane_index() / 16 * 8) * stride + lane_index() / 8 % 2;
#pragma unroll
        for (int k = 0; k < head_size / 16; ++k) {
#pragma unroll
            for (int m = 0; Tiling::shares_queries && m < sixteens; ++m) {
                load_matrices(queries_[m][0], shared_query((warp_index() * sixteens + m) * 16 + lane_index() % 16) +
                                                  2 * k + lane_index() / 16);
            }
#pragma unroll
            for (int n = 0; n < tile_keys / 16; ++n) {
                std::uint32_t fragment[4];
                load_matrices(fragment, own + 16 * n * stride + 2 * k);
#pragma unroll
                for (int m = 0; m < sixteens; ++m) {
                    mma_pair<tier>(scores[m][2 * n], scores[m][2 * n + 1], queries_[m][Tiling::shares_queries ? 0 : k],
                                   fragment);
                }
            }
        }
        // Only the last tiles hold keys that some query must not see.
        if (first_position + tile_keys > first_position_ + 1) {
#pragma unroll
            for (int q = 0; q < own_queries; ++q) mask(q, scores[q / 2], first_position);
        }
#pragma unroll
        for (int q = 0; q < own_queries; ++q) to_probabilities(q, scores[q / 2]);
    }

    __device__ __forceinline__ void use_values(const uint4* values) {
        const uint4* own = values + lane_index() % 16 * stride + lane_index() / 16;
#pragma unroll
        for (int k = 0; k < tile_keys / 16; ++k) {
#pragma unroll
            for (int n = 0; n < head_size / 16; ++n) {
                std::uint32_t fragment[4];
                load_matrices_transposed(fragment, own + 16 * k * stride + 2 * n);
#pragma unroll
                for (int m = 0; m < sixteens; ++m)
                    mma_pair<tier>(sums_[m][2 * n], sums_[m][2 * n + 1], probabilities_[m][k], fragment);
            }
        }
    }

    __device__ __forceinline__ void write(const BlockQueries& queries) {
#pragma unroll
        for (int q = 0; q < own_queries; ++q) {
            const float inverse = 1 / lane_sum<4>(totals_[q]);
            if (index(q) >= queries.count()) continue;
            const Query query = queries[index(q)];
            if (const float* gates = gates_of(attention_, query)) apply_gates(q, gates + first_column());
#pragma unroll
            for (int n = 0; n < head_size / 8; ++n) {
                const float* pair = &sums_[q / 2][n][q % 2 * 2];
                write_result(attention_, query, 8 * n + first_column(),
                             make_float2(pair[0] * inverse, pair[1] * inverse));
            }
        }
    }

private:
    static __device__ __forceinline__ int index(int q) {
        return warp_index() * 16 * sixteens + lane_index() / 4 + 8 * q;
    }
    static __device__ __forceinline__ int first_column() { return lane_index() % 4 * 2; }
    static __device__ __forceinline__ uint4* shared_query(int index) {
        return &element<uint4>(shared_memory() + key_tiles_bytes<tile_keys>(head_size), index * stride);
    }

    // Before any store, so that the loads are in flight together.
    __device__ __forceinline__ void apply_gates(int q, const float* gates) {
#pragma unroll
        for (int n = 0; n < head_size / 8; ++n) {
            const float2 own = element<float2>(gates + 8 * n);
            float* pair = &sums_[q / 2][n][q % 2 * 2];
            pair[0] = gated(pair[0], own.x);
            pair[1] = gated(pair[1], own.y);
        }
    }

    // Reads the query again: unpacked from `queries_`, it would stay in as many registers again.
    __device__ __forceinline__ float centre_score(int q, const float* centre) const {
        const float* floats = head_of(attention_, block_[index(q)]);
        float sum = 0;
#pragma unroll 4
        for (int column = first_column(); column < head_size; column += 8) {
            const float2 exact = element<float2>(floats + column);
            const float2 query = unpack_halves(pack_halves(exact.x, exact.y));
            const float2 pair = element<float2>(centre + column);
            sum = fmaf(query.x, pair.x, fmaf(query.y, pair.y, sum));
        }
        return lane_sum<4>(sum);
    }

    __device__ __forceinline__ void mask(int q, float (&scores)[tile_keys / 8][4], int first_position) const {
        const int slack = block_.sight(index(q), first_position + first_column());
#pragma unroll
        for (int i = 0; i < tile_keys / 4; ++i) {
            if ((i / 2 * 8 + i % 2) * block_.group() > slack) scores[i / 2][q % 2 * 2 + i % 2] = negative_infinity();
        }
    }

    // Two results of the first product lie in a lane just as one left operand of the second does.
    __device__ __forceinline__ void to_probabilities(int q, const float (&scores)[tile_keys / 8][4]) {
        const int first = q % 2 * 2;
        float maximum = maximums_[q];
#pragma unroll
        for (int i = 0; i < tile_keys / 4; ++i) maximum = fmaxf(maximum, scores[i / 2][first + i % 2]);
        maximum = lane_max<4>(maximum);
        const float shrink = softmax_(maximums_[q], maximum);
        maximums_[q] = maximum;
        totals_[q] *= shrink;
#pragma unroll
        for (int i = 0; i < head_size / 4; ++i) sums_[q / 2][i / 2][first + i % 2] *= shrink;
#pragma unroll
        for (int n = 0; n < tile_keys / 8; ++n) {
            const float low = softmax_(scores[n][first], maximum);
            const float high = softmax_(scores[n][first + 1], maximum);
            totals_[q] += low + high;
            probabilities_[q / 2][n / 2][n % 2 * 2 + q % 2] = pack_halves(low, high);
        }
    }

    const Attention& attention_;
    const BlockQueries& block_;
    int first_position_;  // of the block's queries
    Softmax softmax_{head_size};
    std::uint32_t queries_[sixteens][Tiling::shares_queries ? 1 : head_size / 16][4];
    std::uint32_t probabilities_[sixteens][tile_keys / 16][4];
    float sums_[sixteens][head_size / 8][4] = {};
    float maximums_[own_queries];
    float totals_[own_queries] = {};  // over this lane's keys only
};

template <Tier tier, int head_size, int sixteens, bool int8>
__global__ void __launch_bounds__(attention_threads, 2)
    tensor_attention(const __grid_constant__ Attention attention, int first_tile) {
    await_previous_kernel();
    if constexpr (is_compiled<tier>) {
        const BlockQueries queries(attention, first_tile);
        TensorQueries<tier, head_size, sixteens> own(attention, queries);
        walk_cache<TensorTiling<tier, head_size, sixteens>::keys, int8>(
            attention, queries, head_size, 0, queries.end(),
            [&](const uint4* keys, const float* centre, int first_position) {
                own.use_keys(keys, centre, first_position);
            },
            [&](const uint4* values) { own.use_values(values); });
        // Read again, so that no register holds the queries' places meanwhile.
        own.write(BlockQueries(attention, first_tile));
    }
}

}  // namespace qwenrt::cuda
