// Stands in for NVIDIA's header: conversions only, as the kernels compute in float32.
#pragma once

#include <cuda_runtime.h>

#include "core/base/numbers.h"

struct __nv_bfloat16 {
    std::uint16_t bits;
};

inline unsigned short __bfloat16_as_ushort(__nv_bfloat16 value) { return value.bits; }
inline __nv_bfloat16 __float2bfloat16_rn(float value) { return {qwenrt::float_to_bf16(value)}; }
