// Stands in for NVIDIA's header: conversions only, as the kernels compute in float32.
#pragma once

#include <cuda_runtime.h>

#include "core/base/numbers.h"

struct alignas(4) __half2 {
    std::uint16_t x, y;
};

inline float2 __half22float2(__half2 pair) { return {qwenrt::f16_to_float(pair.x), qwenrt::f16_to_float(pair.y)}; }
inline __half2 __floats2half2_rn(float low, float high) {
    return {qwenrt::float_to_f16(low), qwenrt::float_to_f16(high)};
}
