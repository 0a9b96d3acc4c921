// What happens to one head before attention: QK-norm, RoPE, mixing, and the cache write.
//
// A warp has the head, and a lane its pairs (i, i + head_size / 2) for i = lane, lane + 32, ... Pairs past the head's
// end hold zeros.
#pragma once

#include "cuda/kernels/key_tiles.cuh"

namespace qwenrt::cuda {

template <int pairs>
struct Head {
    float2 at[pairs];
};

template <int pairs>
class HeadRotator {
    using Own = Head<pairs>;

public:
    __device__ __forceinline__ HeadRotator(const Attention& attention, const RopeSettings& settings, int head_size)
        : attention_(attention), settings_(settings), size_(head_size) {}

    // Calls use(j, i) for this lane's pairs that exist.
    template <class Use>
    __device__ __forceinline__ void for_pairs(const Use& use) const {
#pragma unroll
        for (int j = 0; j < pairs; ++j) {
            if (const int i = j * warp_size + lane_index(); i < size_ / 2) use(j, i);
        }
    }

    __device__ __forceinline__ Own load(const float* values) const {
        Own head{};
        for_pairs([&](int j, int i) { head.at[j] = make_float2(values[i], values[i + size_ / 2]); });
        return head;
    }

    __device__ __forceinline__ void store(const Own& head, float* out) const {
        for_pairs([&](int j, int i) {
            out[i] = head.at[j].x;
            out[i + size_ / 2] = head.at[j].y;
        });
    }

    __device__ __forceinline__ void store(const Own& head, std::uint16_t* out) const {
        for_pairs([&](int j, int i) {
            const std::uint32_t halves = pack_halves(head.at[j].x, head.at[j].y);
            out[i] = static_cast<std::uint16_t>(halves);
            out[i + size_ / 2] = static_cast<std::uint16_t>(halves >> 16);
        });
    }

    // The cosines and sines of a position.
    __device__ __forceinline__ Own rotation_at(int position) const {
        Own rotation{};
        for_pairs([&](int j, int i) {
            sincosf(static_cast<float>(position) * settings_.frequencies[i], &rotation.at[j].y, &rotation.at[j].x);
            rotation.at[j] =
                make_float2(rotation.at[j].x * settings_.magnitude, rotation.at[j].y * settings_.magnitude);
        });
        return rotation;
    }

    // A query or a key, ready for their product.
    __device__ __forceinline__ Own rotated(Own head, const Own& rotation, const float* norm) const {
        if (settings_.qk_norm == QkNorm::before_rope) normalize(head, norm);
        rotate(head, rotation);
        if (settings_.qk_norm == QkNorm::after_rope) normalize(head, norm);
        if (attention_.layout.int8_keys) mix(head);
        return head;
    }

    // `page` is the KV head's share of the one that holds `position`.
    __device__ __forceinline__ void write_key(Own key, const Own& rotation, std::byte* page, int kv_head,
                                              int position) const {
        const PageLayout& layout = attention_.layout;
        const int slot = position % page_tokens;
        key = rotated(key, rotation, settings_.key_norm);
        if (!layout.int8_keys) return store(key, &element<std::uint16_t>(page, slot * size_));
        Own centre{};
        if (settings_.key_centre != nullptr) {
            centre = load(settings_.key_centre + kv_head * size_);
            rotate(centre, rotation_at(position - slot));
            mix(centre);
        }
        if (slot == 0) store(centre, &element<float>(page + layout.key_centre));
#pragma unroll
        for (int j = 0; j < pairs; ++j)
            key.at[j] = make_float2(key.at[j].x - centre.at[j].x, key.at[j].y - centre.at[j].y);
        store_codes(key, page, page + layout.key_scales, slot);
    }

    __device__ __forceinline__ void write_value(const Own& value, std::byte* page, int position) const {
        const PageLayout& layout = attention_.layout;
        const int slot = position % page_tokens;
        if (layout.int8_values) return store_codes(value, page + layout.values, page + layout.value_scales, slot);
        store(value, &element<std::uint16_t>(page + layout.values, slot * size_));
    }

private:
    static __device__ __forceinline__ void rotate(Own& head, const Own& rotation) {
#pragma unroll
        for (int j = 0; j < pairs; ++j) {
            const float2 pair = head.at[j];
            const float2 by = rotation.at[j];
            head.at[j] = make_float2(pair.x * by.x - pair.y * by.y, pair.y * by.x + pair.x * by.y);
        }
    }

    __device__ __forceinline__ void normalize(Own& head, const float* norm) const {
        const Own weights = load(norm);
        float squares = 0;
#pragma unroll
        for (const float2 pair : head.at) squares += fmaf(pair.x, pair.x, pair.y * pair.y);
        const float factor = 1 / sqrtf(lane_sum(squares) / static_cast<float>(size_) + settings_.norm_epsilon);
#pragma unroll
        for (int j = 0; j < pairs; ++j) {
            head.at[j] = make_float2(head.at[j].x * factor * weights.at[j].x, head.at[j].y * factor * weights.at[j].y);
        }
    }

    // The Hadamard transform of page_layout.h.
    __device__ __forceinline__ void mix(Own& head) const {
        const int run = mixing_run(size_);
        const auto butterfly = [](float2 own, float2 other, bool is_second) {
            const float sign = is_second ? -1 : 1;
            return make_float2(fmaf(sign, own.x, other.x), fmaf(sign, own.y, other.y));
        };
#pragma unroll 1
        for (int distance = 1; distance < min(run, warp_size); distance *= 2) {
#pragma unroll
            for (float2& pair : head.at) {
                const float2 other = make_float2(__shfl_xor_sync(all_lanes, pair.x, distance),
                                                 __shfl_xor_sync(all_lanes, pair.y, distance));
                pair = butterfly(pair, other, (lane_index() & distance) != 0);
            }
        }
#pragma unroll
        for (int distance = 1; distance < pairs; distance *= 2) {
            if (distance * warp_size >= run) break;
            const Own before = head;
#pragma unroll
            for (int j = 0; j < pairs; ++j)
                head.at[j] = butterfly(before.at[j], before.at[j ^ distance], (j & distance) != 0);
        }
        const float factor = 1 / sqrtf(static_cast<float>(2 * run));
#pragma unroll
        for (float2& pair : head.at) pair = make_float2((pair.x + pair.y) * factor, (pair.x - pair.y) * factor);
    }

    __device__ __forceinline__ void store_codes(const Own& head, std::byte* rows, std::byte* scales, int slot) const {
        // Magnitudes are compared as integers, where a NaN is the largest: it reaches the scale and is not lost.
        unsigned magnitude = 0;
#pragma unroll
        for (const float2 pair : head.at) {
            magnitude =
                max(magnitude, max(__float_as_uint(pair.x) & 0x7fffffffU, __float_as_uint(pair.y) & 0x7fffffffU));
        }
        const float largest = __uint_as_float(lane_max(magnitude));
        if (lane_index() == 0) element<float>(scales, slot) = largest / 127;
        const float inverse = largest > 1e-36F ? 127 / largest : 0;
        // Floats near 2^23 are one apart, so the sum is rounded, and its low byte is the code's.
        const auto code = [&](float value) {
            return __float_as_uint(value * inverse + (0x1p23F + code_offset)) & 0xff;
        };
        for_pairs([&](int j, int i) {
            element<std::uint16_t>(rows, slot * size_ / 2 + i) =
                static_cast<std::uint16_t>(code(head.at[j].x) | code(head.at[j].y) << 8);
        });
    }

    const Attention& attention_;
    const RopeSettings& settings_;
    int size_;
};

}  // namespace qwenrt::cuda
