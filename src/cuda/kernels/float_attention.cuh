// Flash attention in float32 for any head size: of decode rows, and of prompt rows without tensor cores.
// A warp has a few queries. A lane takes one key of each tile, and then two of every 64 columns of the values.
#pragma once

#include "core/backend/backend.h"
#include "cuda/kernels/key_tiles.cuh"
#include "cuda/scratch.h"

namespace qwenrt::cuda {

inline constexpr int float_tile_keys = warp_size;
inline constexpr int float_prompt_queries = 16;

// The key tiles, then for each query its values and its probabilities.
constexpr std::size_t float_attention_bytes(int tile_queries, int head_size) {
    return key_tiles_bytes<float_tile_keys>(head_size) + sizeof(float) * tile_queries * (head_size + float_tile_keys);
}

template <int count>
class FloatQueries {
public:
    __device__ __forceinline__ FloatQueries(const Attention& attention, const BlockQueries& queries)
        : head_size_(attention.head_size),
          softmax_(head_size_),
          shared_(reinterpret_cast<float*>(shared_memory() + key_tiles_bytes<float_tile_keys>(head_size_)) +
                  index(0) * (head_size_ + float_tile_keys)) {
#pragma unroll
        for (int q = 0; q < count; ++q) {
            const Query query = queries[index(q)];
            positions_[q] = query.position;
            maximums_[q] = negative_infinity();
            for (int quad = lane_index(); quad < head_size_ / 4; quad += warp_size) {
                element<float4>(query_values(q), quad) = element<float4>(head_of(attention, query), quad);
            }
        }
    }

    __device__ __forceinline__ void attend(const Attention& attention, const BlockQueries& queries, int begin,
                                           int end) {
        walk_cache<float_tile_keys, true>(
            attention, queries, head_size_, begin, end,
            [&](const uint4* keys, const float* centre, int first_position) { use_keys(keys, centre, first_position); },
            [&](const uint4* values) { use_values(values); });
#pragma unroll
        for (float& total : totals_) total = lane_sum(total);
    }

    // Within the block's tile.
    static __device__ __forceinline__ int index(int q) { return warp_index() * count + q; }
    __device__ __forceinline__ float maximum(int q) const { return maximums_[q]; }
    __device__ __forceinline__ float total(int q) const { return totals_[q]; }

    // `gates` may be null.
    __device__ __forceinline__ void write(int q, float factor, const float* gates, float* out) const {
#pragma unroll
        for (int j = 0; j < column_pairs; ++j) {
            const int pair = j * warp_size + lane_index();
            if (2 * pair >= head_size_) break;
            element<float2>(out, pair) =
                gated(make_float2(sums_[q][j].x * factor, sums_[q][j].y * factor), gates, 2 * pair);
        }
    }

private:
    static constexpr int column_pairs = max_head_size / 2 / warp_size;

    __device__ __forceinline__ float* query_values(int q) const { return shared_ + q * head_size_; }
    __device__ __forceinline__ float* probabilities(int q) const { return query_values(count) + q * float_tile_keys; }

    __device__ __forceinline__ void use_keys(const uint4* keys, const float* centre, int first_position) {
        const uint4* own = keys + lane_index() * key_stride(head_size_);
        // Short chains of additions run side by side, and round less.
        float scores[count][4] = {};
        for (int first = 0; first < head_size_ / 8; first += 4) {
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const Eight key = unpack_halves(own[first + i]);
#pragma unroll
                for (int q = 0; q < count; ++q) {
                    scores[q][i] = add_products(scores[q][i], key, load_eight(query_values(q) + 8 * (first + i)));
                }
            }
        }
#pragma unroll
        for (int q = 0; q < count; ++q) {
            float score = (scores[q][0] + scores[q][1]) + (scores[q][2] + scores[q][3]);
            if (centre != nullptr) score += centre_score(q, centre);
            take_score(q, first_position + lane_index() <= positions_[q] ? score : negative_infinity());
        }
    }

    __device__ __forceinline__ float centre_score(int q, const float* centre) const {
        float sum = 0;
#pragma unroll 1
        for (int i = lane_index(); i < head_size_; i += warp_size) sum = fmaf(query_values(q)[i], centre[i], sum);
        return lane_sum(sum);
    }

    __device__ __forceinline__ void take_score(int q, float score) {
        const float maximum = fmaxf(maximums_[q], lane_max(score));
        const float shrink = softmax_(maximums_[q], maximum);
        const float probability = softmax_(score, maximum);
        probabilities(q)[lane_index()] = probability;
        maximums_[q] = maximum;
        totals_[q] = fmaf(totals_[q], shrink, probability);
#pragma unroll
        for (float2& sum : sums_[q]) sum = make_float2(sum.x * shrink, sum.y * shrink);
    }

    __device__ __forceinline__ void use_values(const uint4* values) {
#pragma unroll 1
        for (int first = 0; first < float_tile_keys; first += 8) {
            Eight weights[count];
#pragma unroll
            for (int q = 0; q < count; ++q) weights[q] = load_eight(probabilities(q) + first);
#pragma unroll
            for (int j = 0; j < column_pairs; ++j) {
                const int pair = j * warp_size + lane_index();
                if (2 * pair >= head_size_) break;
#pragma unroll
                for (int i = 0; i < 8; ++i) {
                    const uint4* row = values + (first + i) * key_stride(head_size_);
                    const float2 value = unpack_halves(element<std::uint32_t>(row, pair));
#pragma unroll
                    for (int q = 0; q < count; ++q) {
                        sums_[q][j].x = fmaf(weights[q].at[i], value.x, sums_[q][j].x);
                        sums_[q][j].y = fmaf(weights[q].at[i], value.y, sums_[q][j].y);
                    }
                }
            }
        }
    }

    int head_size_;
    Softmax softmax_;
    float* shared_;  // this warp's
    float2 sums_[count][column_pairs] = {};
    float maximums_[count];
    float totals_[count] = {};
    int positions_[count];
};

}  // namespace qwenrt::cuda
