// Flash attention for prompt rows on tensor cores. A warp has 16 queries, and a tile of keys is a page.
#pragma once

#include "cuda/kernels/key_tiles.cuh"

namespace qwenrt::cuda {

inline constexpr int tensor_tile_queries = attention_warps * 16;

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

// A lane has a share of two queries, q = 0 and 1: rows g and g + 8 of each mma.
template <Tier tier, int head_size>
class TensorQueries {
public:
    __device__ __forceinline__ TensorQueries(const Attention& attention, const BlockQueries& queries) {
#pragma unroll
        for (int q = 0; q < 2; ++q) {
            const Query query = queries[index(q)];
            positions_[q] = query.position;
            maximums_[q] = negative_infinity();
            floats_[q] = head_of(attention, query) + first_column();
#pragma unroll
            for (int eighth = 0; eighth < head_size / 8; ++eighth) {
                const float2 pair = element<float2>(floats_[q] + 8 * eighth);
                queries_[eighth / 2][eighth % 2 * 2 + q] = pack_halves(pair.x, pair.y);
            }
        }
    }

    __device__ __forceinline__ void use_keys(const uint4* keys, const float* centre, int first_position) {
        const float starts[] = {centre_score(0, centre), centre_score(1, centre)};
        float scores[page_tokens / 8][4];
#pragma unroll
        for (int i = 0; i < page_tokens / 2; ++i) scores[i / 4][i % 4] = starts[i % 4 / 2];
        const uint4* own = keys + (lane_index() % 8 + lane_index() / 16 * 8) * stride + lane_index() / 8 % 2;
#pragma unroll
        for (int k = 0; k < head_size / 16; ++k) {
#pragma unroll
            for (int n = 0; n < page_tokens / 16; ++n) {
                std::uint32_t fragment[4];
                load_matrices(fragment, own + 16 * n * stride + 2 * k);
                mma_pair<tier>(scores[2 * n], scores[2 * n + 1], queries_[k], fragment);
            }
        }
        to_probabilities<0>(scores, first_position);
        to_probabilities<1>(scores, first_position);
    }

    __device__ __forceinline__ void use_values(const uint4* values) {
        const uint4* own = values + lane_index() % 16 * stride + lane_index() / 16;
#pragma unroll
        for (int k = 0; k < page_tokens / 16; ++k) {
#pragma unroll
            for (int n = 0; n < head_size / 16; ++n) {
                std::uint32_t fragment[4];
                load_matrices_transposed(fragment, own + 16 * k * stride + 2 * n);
                mma_pair<tier>(sums_[2 * n], sums_[2 * n + 1], probabilities_[k], fragment);
            }
        }
    }

    __device__ __forceinline__ void write(const Attention& attention, const BlockQueries& queries) const {
#pragma unroll
        for (int q = 0; q < 2; ++q) {
            const float inverse = 1 / lane_sum<4>(totals_[q]);
            if (index(q) >= queries.count()) continue;
            float* out = head_of(attention, queries[index(q)]) + first_column();
#pragma unroll
            for (int n = 0; n < head_size / 8; ++n) {
                element<float2>(out + 8 * n) = make_float2(sums_[n][2 * q] * inverse, sums_[n][2 * q + 1] * inverse);
            }
        }
    }

private:
    static constexpr int stride = key_stride(head_size);

    static __device__ __forceinline__ int index(int q) { return warp_index() * 16 + lane_index() / 4 + 8 * q; }
    static __device__ __forceinline__ int first_column() { return lane_index() % 4 * 2; }

    // Reads the query again: unpacked from `queries_`, it would stay in as many registers again.
    __device__ __forceinline__ float centre_score(int q, const float* centre) const {
        if (centre == nullptr) return 0;
        float sum = 0;
#pragma unroll 4
        for (int column = 0; column < head_size; column += 8) {
            const float2 exact = element<float2>(floats_[q] + column);
            const float2 query = unpack_halves(pack_halves(exact.x, exact.y));
            const float2 pair = element<float2>(centre + first_column() + column);
            sum = fmaf(query.x, pair.x, fmaf(query.y, pair.y, sum));
        }
        return lane_sum<4>(sum);
    }

    // Two results of the first product lie in a lane just as one left operand of the second does.
    template <int q>
    __device__ __forceinline__ void to_probabilities(float (&scores)[page_tokens / 8][4], int first_position) {
        const int last_visible = positions_[q] - first_position - first_column();
        float maximum = maximums_[q];
#pragma unroll
        for (int i = 0; i < page_tokens / 4; ++i) {
            float& score = scores[i / 2][2 * q + i % 2];
            if (i / 2 * 8 + i % 2 > last_visible) score = negative_infinity();
            maximum = fmaxf(maximum, score);
        }
        maximum = lane_max<4>(maximum);
        const float shrink = softmax_(maximums_[q], maximum);
        maximums_[q] = maximum;
        totals_[q] *= shrink;
#pragma unroll
        for (int i = 0; i < head_size / 4; ++i) sums_[i / 2][2 * q + i % 2] *= shrink;
#pragma unroll
        for (int n = 0; n < page_tokens / 8; ++n) {
            const float low = softmax_(scores[n][2 * q], maximum);
            const float high = softmax_(scores[n][2 * q + 1], maximum);
            totals_[q] += low + high;
            probabilities_[n / 2][n % 2 * 2 + q] = pack_halves(low, high);
        }
    }

    Softmax softmax_{head_size};
    const float* floats_[2];  // the queries in global memory, from this lane's first column
    std::uint32_t queries_[head_size / 16][4];
    std::uint32_t probabilities_[page_tokens / 16][4];
    float sums_[head_size / 8][4] = {};
    float maximums_[2];
    float totals_[2] = {};  // over this lane's keys only
    int positions_[2];
};

template <Tier tier, int head_size>
__global__ void __launch_bounds__(attention_threads, 2) tensor_attention(const Attention attention, int first_tile) {
    await_previous_kernel();
    if constexpr (is_compiled<tier>) {
        const BlockQueries queries(attention, first_tile);
        TensorQueries<tier, head_size> own(attention, queries);
        walk_cache<page_tokens>(
            attention, queries, head_size, 0, queries.end(),
            [&](const uint4* keys, const float* centre, int first_position) {
                own.use_keys(keys, centre, first_position);
            },
            [&](const uint4* values) { own.use_values(values); });
        own.write(attention, queries);
    }
}

}  // namespace qwenrt::cuda
