// Reading a PackedMatrix. Loading is apart from unpacking, so that a kernel can keep loads in flight while it works.
#pragma once

#include "cuda/kernels/format.cuh"
#include "cuda/packed_matrix.h"

namespace qwenrt::cuda {

// Calls `visit` with the type's plane_type() as a compile-time constant.
template <class Visitor>
__device__ __forceinline__ void visit_plane_type(TensorType type, const Visitor& visit) {
    visit_type<plane_type>(type, visit);
}

// --- Float types, eight values at a time ---

struct RawEight {
    uint4 first;
    uint4 second;  // of F32 only
};

template <TensorType type>
__device__ __forceinline__ RawEight load_raw_eight(const std::byte* weights, std::size_t index) {
    const auto* pieces = reinterpret_cast<const uint4*>(weights);
    if constexpr (type == TensorType::f32) {
        return {pieces[2 * index], pieces[2 * index + 1]};
    } else {
        return {load_streaming(pieces + index), {}};
    }
}

__device__ __forceinline__ void zero_weights(RawEight& raw) { raw = {}; }

template <TensorType type>
__device__ __forceinline__ Eight unpack_eight(const RawEight& raw) {
    if (type == TensorType::f16) return unpack_halves(raw.first);
    const std::uint32_t words[8] = {raw.first.x,  raw.first.y,  raw.first.z,  raw.first.w,
                                    raw.second.x, raw.second.y, raw.second.z, raw.second.w};
    Eight values;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        const std::uint32_t bfloat = i % 2 == 0 ? words[i / 2] << 16 : words[i / 2] & 0xffff0000;
        values.at[i] = __uint_as_float(type == TensorType::f32 ? words[i] : bfloat);
    }
    return values;
}

// --- Quantized types, a group at a time ---

// `index` counts groups from the start of the matrix.
template <TensorType type>
__device__ __forceinline__ RawGroup load_group(const PackedMatrix& matrix, unsigned index) {
    using F = Format<type>;
    RawGroup raw{};
    const std::byte* codes = matrix.planes[plane::codes].data;
    if constexpr (F::top_bits == 4) {
        raw.codes = load_streaming(&element<uint4>(codes, index));
    } else {
        const uint2 words = element<uint2>(codes, index);
        raw.codes = make_uint4(words.x, words.y, 0, 0);
    }

    const std::byte* more_codes = matrix.planes[plane::more_codes].data;
    if constexpr (F::bits == 8) {
        raw.more_codes = load_streaming(&element<uint4>(more_codes, index));
    } else if constexpr (F::bits == 6) {
        const uint2 words = element<uint2>(more_codes, index);
        raw.more_codes = make_uint4(words.x, words.y, 0, 0);
    } else if constexpr (F::bits == 5 || F::bits == 3) {
        raw.more_codes.x = element<std::uint32_t>(more_codes, index);
    }

    const std::byte* scales = matrix.planes[plane::block_scales].data;
    const unsigned block = F::has_zero_point && matrix.type != type ? index : index / F::block_groups;
    if constexpr (F::has_minimum && F::group_bits > 0) {
        raw.scales = element<uint4>(scales, block);
    } else if constexpr (F::has_minimum || F::has_half_minimums) {
        raw.scales.x = element<std::uint32_t>(scales, block);
    } else if constexpr (type == TensorType::iq4_xs) {
        const uint2 words = element<uint2>(scales, block);
        raw.scales = make_uint4(words.x, words.y, 0, 0);
    } else if constexpr (type == TensorType::q3_k) {
        const std::byte* header = scales + std::size_t{block} * 14;
        const unsigned place = index % F::block_groups;
        raw.scales = make_uint4(element<std::uint16_t>(header), element<std::uint8_t>(header + 2, place),
                                element<std::uint8_t>(header + 10, place / 2), 0);
    } else {
        raw.scales.x = element<std::uint16_t>(scales, block);
    }
    if constexpr (type == TensorType::q6_k || type == TensorType::q2_k) {
        raw.scales.y = element<std::uint16_t>(matrix.planes[plane::group_scales].data, index);
    }
    return raw;
}

__device__ __forceinline__ void zero_weights(RawGroup& raw) { raw.scales.x = 0; }

// Q2_K's codes come multiplied by the 4-bit scale of their half.
template <TensorType type>
__device__ __forceinline__ Codes unpack_codes(const RawGroup& raw) {
    constexpr int bits = Format<type>::bits;
    const Codes stored = join_codes(raw.codes, raw.more_codes);
    Codes codes;
#pragma unroll
    for (int j = 0; j < 8; ++j) {
        std::uint32_t& word = codes.words[j];
        if constexpr (Format<type>::has_levels) {
            word = look_up_levels<true>(stored.words[j / 2], j % 2);
        } else if constexpr (bits == 2) {
            word = (stored.words[j / 4] >> (6 - j % 4 * 2) & 0x03030303) * (raw.scales.y >> (j / 4 * 8) & 15);
        } else {
            word = top_aligned_word<bits>(stored, j);
        }
    }
    return codes;
}

__device__ __forceinline__ float signed_six_bits(std::uint32_t bits) {
    return static_cast<float>(static_cast<int>(bits << 26) >> 26);
}

// `bytes` are Q2_K's two of a group. A float that was a float16 has room for their minimums in its lowest 13 bits.
__device__ __forceinline__ float with_half_minimums(float minimum, std::uint32_t bytes) {
    return __uint_as_float(__float_as_uint(minimum) | (bytes >> 4 & 0x0f0f));
}

// With c a signed byte of the codes, a weight is
//   x * (c + 128) + y    where a group has a minimum,
//   x * c, or y * c      where its halves have a scale each,
//   x * c + y * m        where they have a minimum m each, which half_minimum() and block_minimum() take apart from y,
//   x * c                otherwise.
// Both numbers are exact. `group` counts from the start of a row.
template <TensorType type>
__device__ __forceinline__ float2 unpack_scales(const RawGroup& raw, int group) {
    using F = Format<type>;
    constexpr float code_unit = F::has_levels || F::has_half_minimums ? 1 : 1.0F / (1 << (8 - F::bits));
    const float2 block = unpack_halves(raw.scales.x);
    const float scale = block.x * code_unit;
    [[maybe_unused]] const unsigned place = static_cast<unsigned>(group) % F::block_groups;
    if constexpr (type == TensorType::q6_k) {
        return make_float2(scale * static_cast<std::int8_t>(raw.scales.y),
                           scale * static_cast<std::int8_t>(raw.scales.y >> 8));
    } else if constexpr (type == TensorType::q3_k) {
        const std::uint32_t both = raw.scales.y | raw.scales.z >> (place % 2 * 4) << 8;
        return make_float2(scale * signed_six_bits(both), scale * signed_six_bits(both >> 6));
    } else if constexpr (type == TensorType::q2_k) {
        return make_float2(scale, with_half_minimums(block.y, raw.scales.y));
    } else if constexpr (type == TensorType::iq4_xs) {
        const std::uint64_t all = std::uint64_t{raw.scales.y} << 32 | raw.scales.x;
        return make_float2(scale * signed_six_bits(static_cast<std::uint32_t>(all >> (16 + 6 * place))), 0);
    } else if constexpr (F::group_bits > 0) {
        const std::uint32_t low = __byte_perm(raw.scales.y, raw.scales.z, place) & 0xff;
        const std::uint32_t both = low | (raw.scales.w >> (4 * place) & 15) << 8;
        return make_float2(scale * static_cast<float>(both & 63), block.y * static_cast<float>(both >> 6));
    } else {
        return make_float2(scale, F::has_zero_point ? block.x * block.y : block.y);
    }
}

// In each byte.
__device__ __forceinline__ std::uint32_t half_minimum(float2 scales, int half) {
    return (__float_as_uint(scales.y) >> (8 * half) & 15) * 0x01010101;
}

__device__ __forceinline__ float block_minimum(float2 scales) {
    return __uint_as_float(__float_as_uint(scales.y) & ~0x0f0fU);
}

// --- Writing ---

template <TensorType type>
__device__ __forceinline__ void write_plane_codes(const PackedMatrix& matrix, std::size_t index, const Codes& codes) {
    constexpr int bits = Format<type>::bits;
    constexpr int top = Format<type>::top_bits;
    constexpr int rest = bits - top;
    Codes packed{};
#pragma unroll
    for (int j = 0; j < 8; ++j) {
        if constexpr (Format<type>::has_levels) {
            packed.words[j / 2] |= to_nibbles(codes.words[j]) << (j % 2 * 16);
        } else {
            put_top_aligned_word<bits>(packed, j, (codes.words[j] << (8 - bits)) ^ (bits == 2 ? 0 : 0x80808080));
        }
    }
#pragma unroll
    for (int i = 0; i < top; ++i)
        element<std::uint32_t>(matrix.planes[plane::codes].data, index * top + i) = packed.words[i];
#pragma unroll
    for (int i = top; i < bits; ++i) {
        element<std::uint32_t>(matrix.planes[plane::more_codes].data, index * rest + i - top) =
            packed.words[4 + i - top];
    }
}

// `block` gives a block's scale() and minimum() as float16, and the number() of each group as its lowest bits.
template <TensorType type, class Block>
__device__ __forceinline__ void write_plane_scales(const PackedMatrix& matrix, std::size_t index, const Block& block) {
    using F = Format<type>;
    constexpr int header_words = F::header_bytes / 2 - (F::has_group_bytes ? 8 : 0);
    std::uint16_t* out = &element<std::uint16_t>(matrix.planes[plane::block_scales].data, index * header_words);
    *out++ = block.scale();
    if constexpr (F::has_minimum || F::has_half_minimums) *out++ = block.minimum();
    if constexpr (F::has_group_bytes) {
        for (int i = 0; i < 16; ++i)
            element<std::uint8_t>(matrix.planes[plane::group_scales].data, 16 * index + i) = block.number(i);
    } else if constexpr (type == TensorType::iq4_xs) {
        std::uint64_t all = 0;
        for (int group = 0; group < 8; ++group) all |= std::uint64_t{block.number(group)} << (6 * group);
        for (int i = 0; i < 3; ++i) out[i] = static_cast<std::uint16_t>(all >> (16 * i));
    } else if constexpr (F::group_bits == 6) {
        std::uint32_t high_nibbles = 0;
        for (int group = 0; group < 8; ++group) {
            const std::uint32_t both = block.number(group, 0) | block.number(group, 1) << 6;
            element<std::uint8_t>(out, group) = static_cast<std::uint8_t>(both);
            high_nibbles |= both >> 8 << (4 * group);
        }
        out[4] = static_cast<std::uint16_t>(high_nibbles);
        out[5] = static_cast<std::uint16_t>(high_nibbles >> 16);
    }
}

}  // namespace qwenrt::cuda
