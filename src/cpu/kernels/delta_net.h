// The delta rule as a recurrence, for prompts too: in chunks, its rounding would depend on where those begin.
#pragma once

#include "cpu/kernels/heads.h"
#include "cpu/kernels/prefetch.h"

namespace qwenrt::cpu {
namespace {

inline void convolve(const Taps& rows, const float* weights, int channels, int first, int count, float* out) {
    for (int channel = first; channel < first + count; channel += lanes, out += lanes) {
        F32 sum{};
        QWENRT_UNROLL
        for (int tap = 0; tap < convolution_taps; ++tap)
            sum = multiply_add(load<F32>(weights + tap * channels + channel), load<F32>(rows[tap] + channel), sum);
        store(silu(sum), out);
    }
}

inline void set_length(float* head, int head_size, float length) {
    const float factor = length / __builtin_sqrtf(head_dot(head, head, head_size) + 1e-6F);
    for (int i = 0; i < head_size; i += lanes) store(load<F32>(head + i) * factor, head + i);
}

// S's columns are independent, so they take the lanes, and tile_rows of them stay in L1 for all the tokens. The sweep
// that updates them also finds S'q, and the next token's S'k.
inline void scan_columns(float* columns, int first, int head_size, DeltaToken* tokens, int count) {
    F32 recalled[tile_vectors] = {};
    for (int row = 0; row < head_size; ++row) {
        prefetch<tile_rows * sizeof(float)>(columns + row * state_strip + prefetch_distance / sizeof(float));
        QWENRT_UNROLL
        for (int i = 0; i < tile_vectors; ++i) {
            const auto held = load<F32>(columns + row * state_strip + i * lanes);
            recalled[i] = multiply_add(held, splat(tokens->key[row]), recalled[i]);
        }
    }
    for (int index = 0; index < count; ++index) {
        DeltaToken& token = tokens[index];
        const float* next_key = tokens[std::min(index + 1, count - 1)].key;
        const F32 decay = splat(token.decay);
        F32 change[tile_vectors];
        F32 answer[tile_vectors] = {};
        QWENRT_UNROLL
        for (int i = 0; i < tile_vectors; ++i) {
            change[i] = multiply_add(recalled[i], -decay, load<F32>(token.value + first + i * lanes)) * token.rate;
            recalled[i] = F32{};
        }
        for (int row = 0; row < head_size; ++row) {
            const F32 key = splat(token.key[row]), query = splat(token.query[row]), next = splat(next_key[row]);
            QWENRT_UNROLL
            for (int i = 0; i < tile_vectors; ++i) {
                float* place = columns + row * state_strip + i * lanes;
                const F32 held = multiply_add(key, change[i], load<F32>(place) * decay);
                store(held, place);
                answer[i] = multiply_add(held, query, answer[i]);
                recalled[i] = multiply_add(held, next, recalled[i]);
            }
        }
        QWENRT_UNROLL
        for (int i = 0; i < tile_vectors; ++i) store(answer[i], token.value + first + i * lanes);
    }
}

inline void scan(float* state, int head_size, DeltaToken* tokens, int count) {
    for (int first = 0; first < head_size; first += tile_rows) {
        const int within = first % state_strip;
        scan_columns(state + (first - within) * head_size + within, first, head_size, tokens, count);
    }
}

inline void finish_delta_head(const float* head, const float* z, const float* norm, float epsilon, int head_size,
                              float* out) {
    normalize_head(head, norm, epsilon, 1, head_size, out);
    for (int i = 0; i < head_size; i += lanes) store(load<F32>(out + i) * silu(load<F32>(z + i)), out + i);
}

constexpr DeltaNetKernels delta_net_kernels{convolve, set_length, scan, finish_delta_head};

}  // namespace
}  // namespace qwenrt::cpu
