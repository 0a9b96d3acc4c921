// Stands in for src/cuda/intrinsics.cuh, which gives each function's contract.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "core/base/numbers.h"
#include "cuda/tier.h"

namespace qwenrt::cuda {

using emulator::await_previous_kernel;
using emulator::copy_async_commit;
using emulator::copy_async_or_zero;
using emulator::fma_bf16;
using emulator::has_bulk_copies;
using emulator::init_copy_barrier;
using emulator::SourceLine;

// An instruction that the emulated GPU lacks is refused when it runs.
template <Tier>
inline constexpr bool is_compiled = true;
inline constexpr bool compiled_with_dependent_launch = true;

inline unsigned char* shared_memory() { return emulator::dynamic_shared_memory(); }

inline uint4 load_streaming(const uint4* address) { return __ldg(address); }

inline uint4 load_in_place(const uint4* address) { return *address; }

// One block of the next kernel starts early in any case.
inline void start_next_kernel() {}

inline void copy_async(void* shared, const void* global) { copy_async_or_zero(shared, global, true); }

inline void copy_bulk(void* shared, const void* global, unsigned bytes, std::uint64_t* barrier,
                      SourceLine where = SourceLine::here()) {
    emulator::copy_bulk(shared, global, bytes, barrier, where);
}

inline void await_copy_barrier(std::uint64_t* barrier, unsigned parity, SourceLine where = SourceLine::here()) {
    emulator::await_copy_barrier(barrier, parity, where);
}

inline float fast_exp2(float x) { return x < -126 ? 0 : exp2f(x); }

inline std::uint32_t pack_bf16(float low, float high) {
    return float_to_bf16(low) | std::uint32_t{float_to_bf16(high)} << 16;
}

inline std::uint32_t twice(std::uint32_t pair, int half) { return (pair >> 16 * half & 0xffff) * 0x10001; }

inline std::uint32_t transpose_matrix(std::uint32_t pair, SourceLine where = SourceLine::here()) {
    return emulator::transpose_matrix(pair, where);
}

inline void prefetch_l2(const void* address, unsigned bytes) { emulator::check_global(address, bytes, 16); }

template <int pending>
void copy_async_wait() {
    emulator::copy_async_wait(pending);
}

inline void load_matrices(std::uint32_t (&out)[4], const void* row, SourceLine where = SourceLine::here()) {
    emulator::load_matrices(out, row, false, where);
}

inline void load_matrices_transposed(std::uint32_t (&out)[4], const void* row, SourceLine where = SourceLine::here()) {
    emulator::load_matrices(out, row, true, where);
}

inline void mma_s8_m8n8k16(int& c0, int& c1, std::uint32_t a, std::uint32_t b, SourceLine where = SourceLine::here()) {
    int c[2] = {c0, c1};
    emulator::mma<8, 16, int>({{a}, {b}, c}, 75, where);
    c0 = c[0];
    c1 = c[1];
}

inline void mma_s8_m16n8k16(int (&c)[4], std::uint32_t a0, std::uint32_t a1, std::uint32_t b,
                            SourceLine where = SourceLine::here()) {
    emulator::mma<16, 16, int>({{a0, a1}, {b}, c}, 80, where);
}

inline void mma_s8_m16n8k32(int (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1,
                            SourceLine where = SourceLine::here()) {
    emulator::mma<16, 32, int>({{a[0], a[1], a[2], a[3]}, {b0, b1}, c}, 80, where);
}

inline void mma_f16_m16n8k8(float (&c)[4], std::uint32_t a0, std::uint32_t a1, std::uint32_t b,
                            SourceLine where = SourceLine::here()) {
    emulator::mma<16, 8, float>({{a0, a1}, {b}, c}, 75, where);
}

inline void mma_f16_m16n8k16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1,
                             SourceLine where = SourceLine::here()) {
    emulator::mma<16, 16, float>({{a[0], a[1], a[2], a[3]}, {b0, b1}, c}, 80, where);
}

inline void mma_bf16_m16n8k16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1,
                              SourceLine where = SourceLine::here()) {
    emulator::mma<16, 16, float>({{a[0], a[1], a[2], a[3]}, {b0, b1}, c, true}, 80, where);
}

}  // namespace qwenrt::cuda
