// The arithmetic of DeltaNetOp, which decode rows and prompts share. A position may be run again by the other kernel,
// and must then give the same bits.
#pragma once

#include "cuda/kernels.h"
#include "cuda/kernels/warp.cuh"

namespace qwenrt::cuda {

__device__ __forceinline__ float logistic(float x) { return 1 / (1 + expf(-x)); }
__device__ __forceinline__ float silu(float x) { return x * logistic(x); }

// One segment in one layer. Where a warp has a head, each lane has four values, and lanes past its end have zeros.
class DeltaSegment {
public:
    __device__ __forceinline__ DeltaSegment(const DeltaNet& net, const StateEntry& entry)
        : net_(net), shape_(net.shape), entry_(entry), state_(net.states + entry.use.slot * net.slot_floats) {}

    __device__ __forceinline__ float* matrix(int head) const {
        return state_ + head * shape_.head_size * shape_.head_size;
    }

    __device__ __forceinline__ float* history_row(int position) const {
        return state_ + shape_.history_offset() + position % history_rows * shape_.history_width();
    }

    // Without its z.
    __device__ __forceinline__ const float* input_at(int position) const {
        return position < entry_.first_position ? history_row(position) : row_at(position) + shape_.value_width();
    }

    // The first channel of a value head's query (0), key (1) or value (2).
    __device__ __forceinline__ int channel_of(int head, int which) const {
        return which * shape_.key_width() + (which < 2 ? shape_.key_head_of(head) : head) * shape_.head_size;
    }

    // A run of at most `most` positions ends where S is to be stored.
    __device__ __forceinline__ int run_end(int first, int most) const {
        return min(first + most, first < entry_.use.to ? entry_.use.to : entry_.end);
    }

    // For a warp: the query, key or value that starts at `channel`.
    __device__ __forceinline__ void convolve(int position, int channel, float* out) const {
        float4 sum{};
#pragma unroll
        for (int tap = 0; tap < convolution_taps; ++tap) {
            const int tapped = position + 1 - convolution_taps + tap;
            const float4 input = tapped < 0 ? float4{} : load(input_at(tapped) + channel);
            const float4 weight = load(net_.convolution + tap * shape_.channels() + channel);
            sum = make_float4(fmaf(weight.x, input.x, sum.x), fmaf(weight.y, input.y, sum.y),
                              fmaf(weight.z, input.z, sum.z), fmaf(weight.w, input.w, sum.w));
        }
        const float4 head = make_float4(silu(sum.x), silu(sum.y), silu(sum.z), silu(sum.w));
        const float query_shrink = channel < shape_.key_width() ? static_cast<float>(shape_.head_size) : 1;
        const float factor = channel < 2 * shape_.key_width() ? 1 / sqrtf((squares(head) + 1e-6F) * query_shrink) : 1;
        if (has_values())
            element<float4>(out, lane_index()) =
                make_float4(head.x * factor, head.y * factor, head.z * factor, head.w * factor);
    }

    __device__ __forceinline__ DeltaRates rates(int position, int head) const {
        const float* a = input_at(position) + shape_.channels() + head;
        const float step = *a + net_.decay_bias[head];
        const float softplus = step > 20 ? step : log1pf(expf(step));
        return {expf(net_.decay_rate[head] * softplus), logistic(a[shape_.value_heads])};
    }

    // For a warp: the output of one of the segment's rows, from S'q.
    __device__ __forceinline__ void finish(int position, int head, const float* answers) const {
        const float4 z = load(row_at(position) + head * shape_.head_size);
        const float4 norm = load(net_.norm);
        const float4 answer = load(answers);
        const float factor = 1 / sqrtf(squares(answer) / static_cast<float>(shape_.head_size) + net_.norm_epsilon);
        const float4 out = make_float4(answer.x * factor * norm.x * silu(z.x), answer.y * factor * norm.y * silu(z.y),
                                       answer.z * factor * norm.z * silu(z.z), answer.w * factor * norm.w * silu(z.w));
        if (!has_values()) return;
        const int row = row_of(position);
        const int column = head * shape_.head_size + 4 * lane_index();
        if (net_.next.values == nullptr) {
            element<float4>(net_.out + static_cast<std::size_t>(row) * shape_.value_width() + column) = out;
        } else {
            element<uint2>(net_.next.values + net_.next.index(row - net_.next_first_row, column)) =
                make_uint2(pack_bf16(out.x, out.y), pack_bf16(out.z, out.w));
        }
    }

    // The segment's rows from here on go into the history.
    __device__ __forceinline__ int first_saved() const { return max(entry_.first_position, entry_.end - history_rows); }

    // For a warp, once nobody will read the row that this replaces.
    __device__ __forceinline__ void save_head(int position, int channel) const {
        const float4 head = load(input_at(position) + channel);
        if (has_values()) element<float4>(history_row(position) + channel, lane_index()) = head;
    }

    // Likewise a value head's a and b.
    __device__ __forceinline__ void save_rates(int position, int head) const {
        const int column = shape_.channels() + lane_index() * shape_.value_heads + head;
        if (lane_index() < 2) history_row(position)[column] = input_at(position)[column];
    }

private:
    __device__ __forceinline__ int row_of(int position) const {
        return entry_.first_row + position - entry_.first_position;
    }
    __device__ __forceinline__ const float* row_at(int position) const {
        return net_.in + static_cast<std::size_t>(row_of(position)) * shape_.input_width();
    }
    __device__ __forceinline__ bool has_values() const { return 4 * lane_index() < shape_.head_size; }
    __device__ __forceinline__ float4 load(const float* head) const {
        return has_values() ? element<float4>(head, lane_index()) : float4{};
    }
    static __device__ __forceinline__ float squares(float4 head) {
        return lane_sum(fmaf(head.x, head.x, head.y * head.y) + fmaf(head.z, head.z, head.w * head.w));
    }

    const DeltaNet& net_;
    const DeltaNetShape& shape_;
    StateEntry entry_;
    float* state_;
};

// One position, in shared memory, for a block that has `columns` columns of a value head's S.
template <int size, int columns>
struct DeltaToken {
    float query[size];
    float key[size];
    float value[columns];
    DeltaRates rates;
};

// Columns of S in registers. They are independent of one another. Lane 4g + t has `count` neighbouring ones, and of
// these the keys 4g to 4g + 3 of every 32. The order of its sums does not depend on `count`.
template <int size, int count>
class StateColumns {
public:
    static constexpr int warp_columns = 4 * count;

    struct alignas(sizeof(float) * count) Values {
        float at[count];
    };

    // The lane's first, of the block's.
    static __device__ __forceinline__ int column() { return warp_index() * warp_columns + lane_index() % 4 * count; }

    // The block's columns start at `first_column` of `matrix`.
    __device__ __forceinline__ StateColumns(float* matrix, int first_column, bool is_zero) {
        const int own = first_column + column();
        stored_ = matrix + (own / state_strip * size + lane_index() / 4 * 4) * state_strip + own % state_strip;
#pragma unroll
        for (int i = 0; i < keys; ++i) rows_[i] = is_zero ? Values{} : stored(i);
    }

    __device__ __forceinline__ void store() const {
#pragma unroll
        for (int i = 0; i < keys; ++i) stored(i) = rows_[i];
    }

    // Takes in a position, and returns S'q.
    template <class Token>
    __device__ __forceinline__ Values take(const Token& token) {
        const DeltaRates rates = token.rates;
        const Values value = element<Values>(token.value + column());
        const Share key = share_of(token.key);
        const Values recalled = times(key);
#pragma unroll
        for (int c = 0; c < count; ++c) {
            const float delta = rates.update * fmaf(-rates.decay, recalled.at[c], value.at[c]);
#pragma unroll
            for (int i = 0; i < keys; ++i) rows_[i].at[c] = fmaf(key.at[i], delta, rows_[i].at[c] * rates.decay);
        }
        return times(share_of(token.query));
    }

private:
    static constexpr int keys = size / 8;

    struct alignas(16) Share {
        float at[keys];
    };

    __device__ __forceinline__ Values& stored(int i) const {
        return element<Values>(stored_ + (i / 4 * 32 + i % 4) * state_strip);
    }

    static __device__ __forceinline__ Share share_of(const float* head) {
        Share share;
#pragma unroll
        for (int i = 0; i < keys / 4; ++i) {
            const float4 four = element<float4>(head, 8 * i + lane_index() / 4);
            share.at[4 * i] = four.x;
            share.at[4 * i + 1] = four.y;
            share.at[4 * i + 2] = four.z;
            share.at[4 * i + 3] = four.w;
        }
        return share;
    }

    __device__ __forceinline__ Values times(const Share& head) const {
        Values sums;
#pragma unroll
        for (int c = 0; c < count; ++c) {
            float chains[4] = {};
#pragma unroll
            for (int i = 0; i < keys; ++i) chains[i % 4] = fmaf(rows_[i].at[c], head.at[i], chains[i % 4]);
            sums.at[c] = (chains[0] + chains[1]) + (chains[2] + chains[3]);
        }
#pragma unroll
        for (int distance = 4; distance < warp_size; distance *= 2) {
#pragma unroll
            for (float& sum : sums.at) sum += __shfl_xor_sync(all_lanes, sum, distance);
        }
        return sums;
    }

    float* stored_;
    Values rows_[keys];
};

}  // namespace qwenrt::cuda
