// A warp's part of decode attention on tensor cores: scores = keys x queries, and then sums = values^T x probabilities.
#pragma once

#include "cuda/kernels/key_tiles.cuh"

namespace qwenrt::cuda {

inline constexpr int warp_keys = 16;
inline constexpr int block_queries = decode_tile_queries;

// Shared memory is each warp's tiles, and then the queries. A warp's partial heads take its tiles' place in the end.
template <int head_size>
struct FusedSizes {
    static constexpr int warps = head_size > 128 ? 4 : 8;
    static constexpr int warp_bytes = key_tiles_bytes<warp_keys>(head_size);
    static constexpr int query_stride = key_stride(head_size);
    static constexpr int queries = warps * warp_bytes;
    static constexpr int is_last = queries + block_queries * query_stride * sizeof(uint4);
    static constexpr int bytes = is_last + sizeof(uint4);
    static constexpr int partial_floats = head_size + 4;  // then the greatest score and the softmax's denominator
};

// A lane has a share of queries 2t and 2t + 1: the columns of each mma.
template <int head_size>
class WarpQueries {
    using S = FusedSizes<head_size>;
    static constexpr int stride = key_stride(head_size);

public:
    // Keys from `valid` on are masked.
    __device__ __forceinline__ void use_keys(const uint4* keys, const float* centre, int valid) {
        const int lane = lane_index();
        const uint4* queries = &element<uint4>(shared_memory() + S::queries);
        float scores[4] = {};
        if (centre != nullptr) {
#pragma unroll
            for (int q = 0; q < 2; ++q)
                scores[q] = scores[q + 2] = centre_score(queries + (lane % 4 * 2 + q) * stride, centre);
        }
#pragma unroll
        for (int k = 0; k < head_size / 16; k += 2) {
            std::uint32_t query[4];
            load_matrices(query, queries + lane % 8 * stride + 2 * k + lane / 8);
#pragma unroll
            for (int i = 0; i < 2; ++i) {
                std::uint32_t key[4];
                load_matrices(key, keys + lane % 16 * stride + 2 * (k + i) + lane / 16);
                mma_f16_m16n8k16(scores, key, query[2 * i], query[2 * i + 1]);
            }
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            if (lane / 4 + i / 2 * 8 >= valid) scores[i] = negative_infinity();
        }
#pragma unroll
        for (int q = 0; q < 2; ++q) {
            const float maximum = over_keys(fmaxf(maximums_[q], fmaxf(scores[q], scores[q + 2])),
                                            [](float a, float b) { return fmaxf(a, b); });
            const float shrink = softmax_(maximums_[q], maximum);
            maximums_[q] = maximum;
            scores[q] = softmax_(scores[q], maximum);
            scores[q + 2] = softmax_(scores[q + 2], maximum);
            totals_[q] = fmaf(totals_[q], shrink, scores[q] + scores[q + 2]);
#pragma unroll
            for (int i = 0; i < head_size / 8; ++i) sums_[i / 2][i % 2 * 2 + q] *= shrink;
        }
#pragma unroll
        for (int i = 0; i < 2; ++i) probabilities_[i] = transpose_matrix(pack_halves(scores[2 * i], scores[2 * i + 1]));
    }

    __device__ __forceinline__ void use_values(const uint4* values) {
        const uint4* own = values + (lane_index() % 8 + lane_index() / 16 * 8) * stride + lane_index() / 8 % 2;
#pragma unroll
        for (int n = 0; n < head_size / 16; ++n) {
            std::uint32_t value[4];
            load_matrices_transposed(value, own + 2 * n);
            mma_f16_m16n8k16(sums_[n], value, probabilities_[0], probabilities_[1]);
        }
    }

    __device__ __forceinline__ void write(float* partials) const {
#pragma unroll
        for (int q = 0; q < 2; ++q) {
            float* out = partials + (lane_index() % 4 * 2 + q) * S::partial_floats;
#pragma unroll
            for (int i = 0; i < head_size / 8; ++i) out[8 * i + lane_index() / 4] = sums_[i / 2][i % 2 * 2 + q];
            const float total = over_keys(totals_[q], [](float a, float b) { return a + b; });
            if (lane_index() < 4) element<float2>(out + head_size) = make_float2(maximums_[q], total);
        }
    }

private:
    // Over the eight lanes that have the same queries.
    template <class Combine>
    static __device__ __forceinline__ float over_keys(float value, const Combine& combine) {
#pragma unroll
        for (int distance = 4; distance < warp_size; distance *= 2)
            value = combine(value, __shfl_xor_sync(all_lanes, value, distance));
        return value;
    }

    static __device__ __forceinline__ float centre_score(const uint4* query, const float* centre) {
        float sum = 0;
#pragma unroll
        for (int piece = lane_index() / 4; piece < head_size / 8; piece += 8) {
            sum = add_products(sum, unpack_halves(query[piece]), load_eight(centre + 8 * piece));
        }
        return over_keys(sum, [](float a, float b) { return a + b; });
    }

    Softmax softmax_{head_size};
    float sums_[head_size / 16][4] = {};
    // Finite, so that a warp without keys weighs nothing and makes no NaN.
    float maximums_[2] = {-1e30F, -1e30F};
    float totals_[2] = {};  // over this lane's keys only
    std::uint32_t probabilities_[2];
};

}  // namespace qwenrt::cuda
