// Each wrapper of cuda/intrinsics.cuh in a kernel of one warp, used as its contract says.
#pragma once

#include <cstdint>
#include <vector>

namespace qwenrt::test {

enum class Probe {
    // In: A [m, k], then B's columns [8, k], then C [m, 8]. Out: C + A * B.
    mma_s8_m8n8k16,
    mma_s8_m16n8k16,
    mma_s8_m16n8k32,
    mma_f16_m16n8k8,
    mma_f16_m16n8k16,
    mma_bf16_m16n8k16,
    // In: four 8x8 matrices of 16 bits. Out: the registers [matrix, lane].
    load_matrices,
    load_matrices_transposed,
    transpose_matrix,
    // In: 32 pieces of 16 bytes. Out: the pieces in reverse.
    load_streaming,
    load_in_place,
    copy_async,
    copy_async_or_zero,  // with every other piece zero
    copy_bulk,
    // In: the arguments. Out: the result.
    pack_bf16,
    twice,
    fast_exp2,
    fma_bf16,
};

inline constexpr int probe_words = 128;

// On GPU 0. Returns probe_words words.
std::vector<std::uint32_t> run_probe(Probe probe, const std::vector<std::uint32_t>& in);

}  // namespace qwenrt::test
