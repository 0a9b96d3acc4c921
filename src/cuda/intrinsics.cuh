// Every instruction that C++ cannot spell, and the only file that asks which architecture is being compiled.
//
// In the contracts of warp-wide instructions, g = lane / 4 and t = lane % 4, and all 32 lanes must make the call
// together. A register packs its elements from the low bits up.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <cstdint>

#include "cuda/tier.h"

#ifdef __CUDA_ARCH__
#define QWENRT_SM __CUDA_ARCH__
#else
#define QWENRT_SM 0
#endif

namespace qwenrt::cuda {

// Whether the architecture being compiled runs this tier. Kernels of other tiers are left empty.
template <Tier tier>
inline constexpr bool is_compiled = tier == Tier::dp4a || (tier == Tier::turing && QWENRT_SM == 750) ||
                                    (tier >= Tier::ampere && QWENRT_SM >= 800);

inline constexpr bool compiled_with_dependent_launch = QWENRT_SM >= 900;

// The block's dynamic shared memory: 16-byte aligned, and holding anything at first.
__device__ __forceinline__ unsigned char* shared_memory() {
    extern __shared__ uint4 dynamic_shared[];
    return reinterpret_cast<unsigned char*>(dynamic_shared);
}

__device__ __forceinline__ unsigned shared_address(const void* shared) {
    return static_cast<unsigned>(__cvta_generic_to_shared(shared));
}

// Reads 16 aligned bytes of global memory that no kernel writes, without keeping them in L1.
__device__ __forceinline__ uint4 load_streaming(const uint4* address) {
#if QWENRT_SM >= 700
    uint4 value;
    asm("ld.global.nc.L1::no_allocate.v4.u32 {%0, %1, %2, %3}, [%4];"
        : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
        : "l"(__cvta_generic_to_global(address)));
    return value;
#else
    return __ldg(address);
#endif
}

// Reads 16 aligned bytes of global memory. The compiler leaves the load where it is written.
__device__ __forceinline__ uint4 load_in_place(const uint4* address) {
    uint4 value;
    asm volatile("ld.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(value.x), "=r"(value.y), "=r"(value.z), "=r"(value.w)
                 : "l"(__cvta_generic_to_global(address)));
    return value;
}

// Starts moving a range of global memory into L2. Address and size are multiples of 16, the size is not 0, and the
// range lies within one allocation. Does nothing before sm_90.
__device__ __forceinline__ void prefetch_l2([[maybe_unused]] const void* address, [[maybe_unused]] unsigned bytes) {
#if QWENRT_SM >= 900
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(__cvta_generic_to_global(address)), "r"(bytes));
#endif
}

// Programmatic dependent launch: lets the stream's next kernel start, once every block has called this or ended. Does
// nothing before sm_90.
__device__ __forceinline__ void start_next_kernel() {
#if QWENRT_SM >= 900
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Waits until the previous kernel of the stream has ended and its writes are visible, then lets the next one start.
// Every thread of every kernel calls this before it returns, before it writes global memory, and before it reads
// anything that a kernel of the same step writes. Does nothing before sm_90.
__device__ __forceinline__ void await_previous_kernel() {
#if QWENRT_SM >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    start_next_kernel();
}

// Copies 16 aligned bytes from global to shared memory, at some time between this call and the copy_async_wait() that
// covers it. Other threads need a barrier after that wait. Before sm_80 it copies at once.
__device__ __forceinline__ void copy_async(void* shared, const void* global) {
#if QWENRT_SM >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(shared)),
                 "l"(__cvta_generic_to_global(global))
                 : "memory");
#else
    *static_cast<uint4*>(shared) = *static_cast<const uint4*>(global);
#endif
}

// The same, but writes zeros unless `wanted`. The address must be valid either way.
__device__ __forceinline__ void copy_async_or_zero(void* shared, const void* global, bool wanted) {
#if QWENRT_SM >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)),
                 "l"(__cvta_generic_to_global(global)), "r"(wanted ? 16 : 0)
                 : "memory");
#else
    *static_cast<uint4*>(shared) = wanted ? *static_cast<const uint4*>(global) : make_uint4(0, 0, 0, 0);
#endif
}

// Closes a group of this thread's copies. The group may be empty.
__device__ __forceinline__ void copy_async_commit() {
#if QWENRT_SM >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all of this thread's closed groups but the newest `pending`.
template <int pending>
__device__ __forceinline__ void copy_async_wait() {
#if QWENRT_SM >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
}

// Whether the next three may be called: from sm_90 on.
__device__ __forceinline__ bool has_bulk_copies() { return QWENRT_SM >= 900; }

// A barrier is 8 bytes of shared memory, whose phase turns each time that a bulk copy has arrived. One thread starts
// it, in phase 0; others need a barrier after that.
__device__ __forceinline__ void init_copy_barrier([[maybe_unused]] std::uint64_t* barrier) {
#if QWENRT_SM >= 900
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;\nfence.proxy.async.shared::cta;" ::"r"(shared_address(barrier))
                 : "memory");
#endif
}

// Warp-wide, with the same arguments in every lane. Copies a multiple of 16 aligned bytes from global to shared memory,
// and tells L2 to drop them first. A barrier takes one copy at a time.
__device__ __forceinline__ void copy_bulk([[maybe_unused]] void* shared, [[maybe_unused]] const void* global,
                                          [[maybe_unused]] unsigned bytes, [[maybe_unused]] std::uint64_t* barrier) {
#if QWENRT_SM >= 900
    std::uint64_t policy;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
    unsigned elected;
    asm volatile("{\n.reg .pred one;\nelect.sync _|one, 0xffffffff;\nselp.u32 %0, 1, 0, one;\n}" : "=r"(elected));
    if (elected == 0) return;
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;\n"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::
            "r"(shared_address(shared)),
        "l"(__cvta_generic_to_global(global)), "r"(bytes), "r"(shared_address(barrier)), "l"(policy)
        : "memory");
#endif
}

// Warp-wide. Waits until the barrier has left a phase of this parity. Every lane may then read the copy.
__device__ __forceinline__ void await_copy_barrier([[maybe_unused]] std::uint64_t* barrier,
                                                   [[maybe_unused]] unsigned parity) {
#if QWENRT_SM >= 900
    asm volatile(
        "{\n.reg .pred done;\nagain:\nmbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n@!done bra again;\n}" ::
            "r"(shared_address(barrier)),
        "r"(parity)
        : "memory");
#endif
}

// 2^x within 2 ulp, in one instruction: a result below 2^-126 is 0.
__device__ __forceinline__ float fast_exp2(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

// Rounds to nearest, ties to even.
__device__ __forceinline__ std::uint32_t pack_bf16(float low, float high) {
    const __nv_bfloat162 pair = __floats2bfloat162_rn(low, high);
    return reinterpret_cast<const std::uint32_t&>(pair);
}

// sm_80. a * b + c on pairs of BF16, rounded once, to nearest even. Subnormals count in full.
__device__ __forceinline__ std::uint32_t fma_bf16(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
    std::uint32_t d;
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(c));
    return d;
}

// One half of a pair, twice. As an operand of fma_bf16() it costs no instruction.
__device__ __forceinline__ std::uint32_t twice(std::uint32_t pair, int half) {
    const auto both = reinterpret_cast<const __nv_bfloat162&>(pair);
    const __nv_bfloat162 result = half == 0 ? __low2bfloat162(both) : __high2bfloat162(both);
    return reinterpret_cast<const std::uint32_t&>(result);
}

// sm_75. Takes elements (g, 2t) and (g, 2t + 1) of an 8x8 matrix of 16 bits, and returns (2t, g) and (2t + 1, g).
__device__ __forceinline__ std::uint32_t transpose_matrix(std::uint32_t pair) {
    asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
    return pair;
}

// sm_75. Loads four 8x8 matrices of 16-bit elements from shared memory. Lane 8 * i + r gives the address of row r of
// matrix i: 16 aligned bytes. out[i] receives elements (g, 2t) and (g, 2t + 1) of matrix i.
__device__ __forceinline__ void load_matrices(std::uint32_t (&out)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// The same, but out[i] receives elements (2t, g) and (2t + 1, g).
__device__ __forceinline__ void load_matrices_transposed(std::uint32_t (&out)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// Each mma adds A (m x k) times B (k x n) to C (m x n). c[0] and c[1] are C(g, 2t) and C(g, 2t + 1); c[2] and c[3] are
// the same columns of row g + 8.

// sm_75, signed bytes. a = A(g, 4t..4t+3); b = B(4t..4t+3, g).
__device__ __forceinline__ void mma_s8_m8n8k16(int& c0, int& c1, std::uint32_t a, std::uint32_t b) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(c0), "+r"(c1)
                 : "r"(a), "r"(b));
}

// sm_80, signed bytes. a0 = A(g, 4t..4t+3); a1 = A(g + 8, 4t..4t+3); b = B(4t..4t+3, g).
__device__ __forceinline__ void mma_s8_m16n8k16(int (&c)[4], std::uint32_t a0, std::uint32_t a1, std::uint32_t b) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
                 : "r"(a0), "r"(a1), "r"(b));
}

// sm_80, signed bytes. a[0], a[1] and b0 as in m16n8k16; a[2], a[3] and b1 likewise for k + 16.
__device__ __forceinline__ void mma_s8_m16n8k32(int (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                                std::uint32_t b1) {
    asm volatile(
        "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// sm_75, float16 into float32. a0 = A(g, 2t..2t+1); a1 = A(g + 8, 2t..2t+1); b = B(2t..2t+1, g).
__device__ __forceinline__ void mma_f16_m16n8k8(float (&c)[4], std::uint32_t a0, std::uint32_t a1, std::uint32_t b) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a0), "r"(a1), "r"(b));
}

// sm_80, float16 into float32. a[0], a[1] and b0 as in m16n8k8; a[2], a[3] and b1 likewise for k + 8.
__device__ __forceinline__ void mma_f16_m16n8k16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                                 std::uint32_t b1) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

// sm_80. The same for BF16.
__device__ __forceinline__ void mma_bf16_m16n8k16(float (&c)[4], const std::uint32_t (&a)[4], std::uint32_t b0,
                                                  std::uint32_t b1) {
    asm volatile(
        "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
        "{%0, %1, %2, %3};"
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

}  // namespace qwenrt::cuda

#undef QWENRT_SM
