// The part of CUDA C++ that the kernels use, in plain C++. Float atomics are left out: they make results depend on
// order.
#pragma once

#include <math.h>

#include <bit>
#include <concepts>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "emulated_thread.h"

#define __global__
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
// Puts one no-op for each warp at the kernel's entry, where a launch counts them. Clang merges them into long
// instructions and takes no template argument here, so only GCC's builds check the bound.
#ifdef __clang__
#define __launch_bounds__(...)
#else
#define __launch_bounds__(threads, ...) __attribute__((patchable_function_entry(((threads) + 31) / 32, 0)))
#endif

#define QWENRT_VECTORS(name, T)                                \
    struct alignas(2 * sizeof(T)) name##2 {                    \
        T x, y;                                                \
    };                                                         \
    struct alignas(4 * sizeof(T)) name##4 {                    \
        T x, y, z, w;                                          \
    };                                                         \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; } \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
QWENRT_VECTORS(int, int)
QWENRT_VECTORS(uint, unsigned)
QWENRT_VECTORS(float, float)
#undef QWENRT_VECTORS

struct dim3 {
    constexpr dim3(unsigned x_size = 1, unsigned y_size = 1, unsigned z_size = 1) : x(x_size), y(y_size), z(z_size) {}
    unsigned x, y, z;
};

// One emulated thread runs at a time, in the whole process.
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

inline void __syncthreads(qwenrt::emulator::SourceLine where = qwenrt::emulator::SourceLine::here()) {
    qwenrt::emulator::block_barrier(where);
}

inline void __syncwarp(unsigned mask = ~0U, qwenrt::emulator::SourceLine where = qwenrt::emulator::SourceLine::here()) {
    qwenrt::emulator::warp_barrier(mask, where);
}

template <class T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32,
              qwenrt::emulator::SourceLine where = qwenrt::emulator::SourceLine::here()) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, &value, sizeof value);
    bits = qwenrt::emulator::shuffle(mask, bits, (threadIdx.x % 32 & -width) | (source & (width - 1)), where);
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask,
                  qwenrt::emulator::SourceLine where = qwenrt::emulator::SourceLine::here()) {
    return __shfl_sync(mask, value, static_cast<int>(threadIdx.x) ^ lane_mask, 32, where);
}

template <class T>
T __ldg(const T* address) {
    qwenrt::emulator::check_global(address, sizeof(T), alignof(T));
    return *address;
}

template <class T>
T __ldcg(const T* address) {
    return __ldg(address);
}

inline void __threadfence() {}
inline unsigned atomicAdd(unsigned* address, unsigned value) { return std::exchange(*address, *address + value); }
inline unsigned atomicInc(unsigned* address, unsigned last) {
    return std::exchange(*address, *address >= last ? 0 : *address + 1);
}

inline int __dp4a(int a, int b, int sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += std::int8_t(a >> shift) * std::int8_t(b >> shift);
    return sum;
}

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
    const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
    unsigned result = 0;
    for (int i = 0; i < 4; ++i) result |= unsigned(bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
    return result;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return static_cast<unsigned>((std::uint64_t{high} << 32 | low) >> (shift & 31));
}

inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline int __popc(unsigned bits) { return std::popcount(bits); }
inline float __int_as_float(int bits) { return std::bit_cast<float>(bits); }
inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
#define __expf expf  // the C library has taken this name

template <std::integral A, std::integral B>
constexpr std::common_type_t<A, B> min(A a, B b) {
    return static_cast<std::common_type_t<A, B>>(a) < static_cast<std::common_type_t<A, B>>(b) ? a : b;
}
template <std::integral A, std::integral B>
constexpr std::common_type_t<A, B> max(A a, B b) {
    return static_cast<std::common_type_t<A, B>>(a) < static_cast<std::common_type_t<A, B>>(b) ? b : a;
}
inline float max(float a, float b) { return fmaxf(a, b); }
