// What happens to one head before attention: QK-norm, RoPE, mixing, and the cache write.
#pragma once

#include "cpu/kernels/vector.h"

namespace qwenrt::cpu {
namespace {

inline float head_dot(const float* a, const float* b, int head_size) {
    F32 sum{};
    for (int i = 0; i < head_size; i += lanes) sum = multiply_add(load<F32>(a + i), load<F32>(b + i), sum);
    return lane_sum(sum);
}

inline void normalize_head(const float* head, const float* norm, float epsilon, float factor, int head_size,
                           float* out) {
    factor /= __builtin_sqrtf(head_dot(head, head, head_size) / static_cast<float>(head_size) + epsilon);
    for (int i = 0; i < head_size; i += lanes) store(normalized(head, norm, factor, i), out + i);
}

inline void rotate(const float* head, const float* turn, float factor, int head_size, float* out) {
    const int half = head_size / 2;
    for (int i = 0; i < half; i += lanes) {
        const auto first = load<F32>(head + i);
        const auto second = load<F32>(head + half + i);
        const auto cosine = load<F32>(turn + i);
        const auto sine = load<F32>(turn + half + i);
        store(multiply_add(first, cosine, -second * sine) * factor, out + i);
        store(multiply_add(second, cosine, first * sine) * factor, out + half + i);
    }
}

inline void gate_heads(const float* gates, int count, float* heads) {
    for (int i = 0; i < count; i += lanes) store(times_sigmoid(load<F32>(heads + i), load<F32>(gates + i)), heads + i);
}

template <int Distance = lanes / 2, int... Lane>
inline F32 mix_lanes(F32 values, std::integer_sequence<int, Lane...> all) {
    values = multiply_add(values, F32{((Lane & Distance) == 0 ? 1.0F : -1.0F)...}, swap_lanes<Distance>(values, all));
    if constexpr (Distance == 1) {
        return values;
    } else {
        return mix_lanes<Distance / 2>(values, all);
    }
}

inline void mix_vectors(float* head, int head_size, int distance) {
    for (float* run = head; run < head + head_size; run += 2 * distance) {
        for (int i = 0; i < distance; i += lanes) {
            const auto a = load<F32>(run + i);
            const auto b = load<F32>(run + distance + i);
            store(a + b, run + i);
            store(a - b, run + distance + i);
        }
    }
}

inline void mix(float* head, int head_size) {
    const int run = mixing_run(head_size);
    const float factor = 1 / __builtin_sqrtf(static_cast<float>(2 * run));
    for (int i = 0; i < head_size; i += lanes) {
        store(mix_lanes(load<F32>(head + i) * factor, std::make_integer_sequence<int, lanes>()), head + i);
    }
    for (int distance = lanes; distance < run; distance *= 2) mix_vectors(head, head_size, distance);
    mix_vectors(head, head_size, head_size / 2);
}

// Returns the scale.
inline float round_to_codes(const float* head, int head_size, std::int8_t* codes) {
    // Magnitudes are compared as integers, where a NaN is the largest: it reaches the scale and is not lost.
    I32 magnitudes{};
    for (int i = 0; i < head_size; i += lanes) magnitudes = larger(magnitudes, load<I32>(head + i) & 0x7fffffff);
    const auto largest = F32(lane_max(magnitudes));
    const F32 inverse = largest > 1e-36F ? 127 / largest : F32{};
    for (int i = 0; i < head_size; i += lanes) store_int8(round_to_int(load<F32>(head + i) * inverse), codes + i);
    return largest[0] / 127;
}

// Stores `head` so that each run of strip_rows dimensions starts at index(its first), and goes on in steps of `Step`.
template <int Step>
void write_head(const float* head, int head_size, bool is_int8, std::byte* cached, float* scale, const auto& index) {
    const auto scatter = [&]<class T>(const T* elements) {
        for (int first = 0; first < head_size; first += strip_rows) {
            T* out = reinterpret_cast<T*>(cached) + index(first);
            for (int i = 0; i < strip_rows; ++i) out[i * Step] = elements[first + i];
        }
    };
    if (is_int8) {
        std::int8_t codes[max_head_size];
        *scale = round_to_codes(head, head_size, codes);
        scatter(codes);
    } else {
        std::uint16_t halves[max_head_size];
        for (int i = 0; i < head_size; i += lanes) store_f16(load<F32>(head + i), halves + i);
        scatter(halves);
    }
}

inline void write_slot(const SlotWrite& write) {
    const PageLayout& layout = write.layout;
    const int head_size = write.head_size;
    const auto floats = [&](int offset) { return reinterpret_cast<float*>(write.page + offset); };
    float centred[max_head_size];
    if (layout.int8_keys) {
        if (write.slot == 0) std::memcpy(floats(layout.key_centre), write.key_centre, sizeof(float) * head_size);
        for (int i = 0; i < head_size; i += lanes) {
            store(load<F32>(write.key + i) - load<F32>(write.key_centre + i), centred + i);
        }
    }
    write_head<strip_rows>(layout.int8_keys ? centred : write.key, head_size, layout.int8_keys, write.page,
                           floats(layout.key_scales) + write.slot,
                           [&](int dimension) { return key_index(head_size, write.slot, dimension); });
    write_head<1>(write.value, head_size, layout.int8_values, write.page + layout.values,
                  floats(layout.value_scales) + write.slot,
                  [&](int dimension) { return value_index(write.slot, dimension); });
}

}  // namespace
}  // namespace qwenrt::cpu
