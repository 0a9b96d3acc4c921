// Weight types as compile-time constants, and what all layouts of a group share.
#pragma once

#include <type_traits>

#include "cuda/kernels/levels.cuh"
#include "cuda/kernels/warp.cuh"
#include "cuda/packed_matrix.h"

namespace qwenrt::cuda {

template <TensorType type>
struct Format {
    static constexpr bool quantized = traits(type).quantized();
    static constexpr bool has_integers = traits(type).has_integers();
    static constexpr int bits = traits(type).bits;
    static constexpr int top_bits = cuda::top_bits(bits);
    static constexpr int group_bits = traits(type).group_bits;
    static constexpr int block_groups = traits(type).block / group_size;
    static constexpr bool has_levels = traits(type).has_levels();
    static constexpr bool has_grid = traits(type).has_grid();
    static constexpr bool has_zero_point = traits(type).has_zero_point();
    static constexpr int header_bytes = traits(type).block_bytes - traits(type).block * bits / 8;
    static constexpr bool has_group_bytes = cuda::has_group_bytes(traits(type));
    // At most one of these holds. They say what a group has besides one scale.
    static constexpr bool has_minimum = traits(type).has_minimum && traits(type).group == group_size;
    static constexpr bool has_half_minimums = traits(type).has_minimum && !has_minimum;
    static constexpr bool has_half_scales = quantized && traits(type).group < group_size && !has_half_minimums;
};

// All grid types share their kernels, which saves compiling. Those with one scale for a group give it to both halves.
constexpr TensorType kernel_type(TensorType type) { return traits(type).has_grid() ? TensorType::iq2_s : type; }

// In planes, so do types that differ only in the length of their blocks, or in their levels and scale.
constexpr TensorType plane_type(TensorType type) {
    if (type == TensorType::mxfp4) return TensorType::iq4_nl;
    return traits(type).has_zero_point() ? zero_point_type(traits(type).bits, 128) : kernel_type(type);
}

static_assert(tensor_types.size() <= 32);

// A bit for each type that `shared` maps to `type`.
template <auto shared, TensorType type>
inline constexpr std::uint32_t sharing_types = [] {
    std::uint32_t bits = 0;
    for (const TypeTraits& each : tensor_types)
        bits |= (shared(each.type) == type ? 1U : 0U) << static_cast<int>(each.type);
    return bits;
}();

// Calls `visit` with shared(type) as a compile-time constant.
template <auto shared = kernel_type, int index = 0, class Visitor>
__device__ __forceinline__ void visit_type(TensorType type, const Visitor& visit) {
    if constexpr (index < std::tuple_size_v<decltype(tensor_types)>) {
        constexpr auto candidate = static_cast<TensorType>(index);
        if constexpr (constexpr std::uint32_t sharing = sharing_types<shared, candidate>; sharing != 0) {
            if ((sharing >> static_cast<int>(type) & 1) != 0)
                return visit(std::integral_constant<TensorType, candidate>{});
        }
        visit_type<shared, index + 1>(type, visit);
    }
}

// Only what the type uses takes registers.
struct RawGroup {
    uint4 codes;
    uint4 more_codes;
    uint4 scales;
};

// 32 bytes.
struct Codes {
    std::uint32_t words[8];
};

__device__ __forceinline__ Codes join_codes(uint4 low, uint4 high) {
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
}

__device__ __forceinline__ std::uint32_t move_bit(std::uint32_t word, int from, int to) {
    return from < to ? word << (to - from) : word >> (from - to);
}

// Codes at the top of their bytes, in two fields: see either layout. The second field starts at word 4.
template <int bits>
__device__ __forceinline__ std::uint32_t top_aligned_word(const Codes& stored, int j) {
    if constexpr (bits == 8) {
        return stored.words[j];
    } else {
        constexpr int top = top_bits(bits);
        constexpr int rest = bits - top;
        std::uint32_t word = stored.words[j * top / 8] << (j * top % 8) & 0x01010101U * (0xff00 >> top & 0xff);
        if constexpr (rest > 0) {
            word |= move_bit(stored.words[4 + j * rest / 8], j * rest % 8, 8 - bits) & 0x01010101U * ((1 << rest) - 1)
                                                                                           << (8 - bits);
        }
        return word;
    }
}

// The inverse, into words that start as zero.
template <int bits>
__device__ __forceinline__ void put_top_aligned_word(Codes& stored, int j, std::uint32_t word) {
    if constexpr (bits == 8) {
        stored.words[j] = word;
    } else {
        constexpr int top = top_bits(bits);
        constexpr int rest = bits - top;
        constexpr std::uint32_t rest_mask = 0x01010101U * (0xff >> top);
        stored.words[j * top / 8] |= (word & ~rest_mask) >> (j * top % 8);
        if constexpr (rest > 0) stored.words[4 + j * rest / 8] |= (word & rest_mask) >> (8 - bits) << (j * rest % 8);
    }
}

}  // namespace qwenrt::cuda
