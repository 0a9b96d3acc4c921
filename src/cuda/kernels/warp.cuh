// Lanes, reductions over them, and float16 pairs.
#pragma once

#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "cuda/intrinsics.cuh"

namespace qwenrt::cuda {

inline constexpr int warp_size = 32;
inline constexpr unsigned all_lanes = 0xffffffff;

__device__ __forceinline__ int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int lane_index() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ __forceinline__ int warp_index() { return static_cast<int>(threadIdx.x / warp_size); }
__device__ __forceinline__ int block_warps() { return static_cast<int>(blockDim.x / warp_size); }

// Every lane gets the sum over its run of `lanes` lanes.
template <int lanes = warp_size, class T>
__device__ __forceinline__ T lane_sum(T value) {
#pragma unroll
    for (int distance = lanes / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(all_lanes, value, distance);
    return value;
}

template <int lanes = warp_size, class T>
__device__ __forceinline__ T lane_max(T value) {
#pragma unroll
    for (int distance = lanes / 2; distance > 0; distance /= 2) {
        value = max(value, __shfl_xor_sync(all_lanes, value, distance));
    }
    return value;
}

// The greater value has the greater key, and of equal values, that of the lower index. No key is 0.
__device__ __forceinline__ std::uint64_t ranking_key(float value, int index) {
    constexpr std::uint32_t sign_bit = 0x80000000;
    const std::uint32_t bits = value == 0 ? 0 : __float_as_uint(value);  // the two zeros tie
    const std::uint64_t ordered = (bits & sign_bit) != 0 ? ~bits : bits | sign_bit;
    return ordered << 32 | ~static_cast<std::uint32_t>(index);
}

// For a whole block, of `blocks` that share a counter: whether all the others have made this call. It may then read
// what they wrote before it, and overwrite what they read. `is_last` is shared memory. The counter ends at zero, as it
// began.
__device__ __forceinline__ bool arrives_last(unsigned* counter, int blocks, bool& is_last) {
    __syncthreads();
    if (thread_index() == 0) {
        __threadfence();
        is_last = atomicInc(counter, blocks - 1) == blocks - 1U;
        __threadfence();
    }
    __syncthreads();
    return is_last;
}

// The element at `index` of an array of T that starts at `bytes`.
template <class T>
__device__ __forceinline__ T& element(void* bytes, std::size_t index = 0) {
    return static_cast<T*>(bytes)[index];
}

template <class T>
__device__ __forceinline__ const T& element(const void* bytes, std::size_t index = 0) {
    return static_cast<const T*>(bytes)[index];
}

__device__ __forceinline__ float2 unpack_halves(std::uint32_t pair) {
    __half2 halves;
    std::memcpy(static_cast<void*>(&halves), &pair, sizeof pair);
    return __half22float2(halves);
}

__device__ __forceinline__ std::uint32_t pack_halves(float low, float high) {
    const __half2 halves = __floats2half2_rn(low, high);
    std::uint32_t pair;
    std::memcpy(&pair, &halves, sizeof pair);
    return pair;
}

// Eight consecutive values, which is what a lane handles of a float row.
struct Eight {
    float at[8];
};

__device__ __forceinline__ Eight load_eight(const float* values) {
    const float4 low = element<float4>(values, 0);
    const float4 high = element<float4>(values, 1);
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
}

__device__ __forceinline__ void store_eight(void* out, const Eight& values) {
    element<float4>(out, 0) = make_float4(values.at[0], values.at[1], values.at[2], values.at[3]);
    element<float4>(out, 1) = make_float4(values.at[4], values.at[5], values.at[6], values.at[7]);
}

__device__ __forceinline__ Eight unpack_halves(uint4 halves) {
    const float2 a = unpack_halves(halves.x);
    const float2 b = unpack_halves(halves.y);
    const float2 c = unpack_halves(halves.z);
    const float2 d = unpack_halves(halves.w);
    return {{a.x, a.y, b.x, b.y, c.x, c.y, d.x, d.y}};
}

__device__ __forceinline__ float add_products(float sum, const Eight& a, const Eight& b) {
#pragma unroll
    for (int i = 0; i < 8; ++i) sum = fmaf(a.at[i], b.at[i], sum);
    return sum;
}

}  // namespace qwenrt::cuda
