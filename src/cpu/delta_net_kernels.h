// Gated DeltaNet's part of a tier's table of functions.
#pragma once

#include <array>

#include "core/backend/recurrent_state.h"

namespace qwenrt::cpu {

// One position of one value head.
struct alignas(64) DeltaToken {
    float query[max_delta_head_size];
    float key[max_delta_head_size];
    float value[max_delta_head_size];  // becomes S'q
    float decay;                       // what S is multiplied by
    float rate;                        // sigmoid(b)
};

// A position's input rows at their first channel, the oldest first.
using Taps = std::array<const float*, convolution_taps>;

struct DeltaNetKernels {
    // `count` channels from `first` on. `weights` are [convolution_taps, channels].
    void (*convolve)(const Taps& rows, const float* weights, int channels, int first, int count, float* out);
    // Scales a head to that length.
    void (*set_length)(float* head, int head_size, float length);
    // Takes the tokens into one head's S, in order.
    void (*scan)(float* state, int head_size, DeltaToken* tokens, int count);
    // RMSNorm, times silu(z).
    void (*finish)(const float* head, const float* z, const float* norm, float epsilon, int head_size, float* out);
};

}  // namespace qwenrt::cpu
