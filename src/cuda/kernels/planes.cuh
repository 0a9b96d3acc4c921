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
    uint4 first;   // of FP8: the codes, then the scale
    uint4 second;  // of F32 only
};

template <TensorType type>
__device__ __forceinline__ RawEight load_raw_eight(const PackedMatrix& matrix, std::size_t index) {
    const auto* pieces = reinterpret_cast<const uint4*>(matrix.planes[plane::codes].data);
    if constexpr (type == TensorType::f32) {
        return {pieces[2 * index], pieces[2 * index + 1]};
    } else if constexpr (type == TensorType::fp8) {
        const uint2 codes = element<uint2>(pieces, index);
        const std::size_t block = index / (4 * Format<type>::block_groups);
        return {{codes.x, codes.y, element<std::uint32_t>(matrix.planes[plane::block_scales].data, block), 0}, {}};
    } else {
        return {load_streaming(pieces + index), {}};
    }
}

__device__ __forceinline__ void zero_weights(RawEight& raw) { raw = {}; }

// The float16 numbers with the codes' fields are 256 times too small.
__device__ __forceinline__ Eight unpack_fp8(uint4 raw) {
    const auto halves = [](std::uint32_t codes, int pair) {
        const std::uint32_t high = __byte_perm(codes, 0, pair == 0 ? 0x1404 : 0x3424);
        return (high & 0x80008000) | (high >> 1 & 0x3f803f80);
    };
    Eight values = unpack_halves(make_uint4(halves(raw.x, 0), halves(raw.x, 1), halves(raw.y, 0), halves(raw.y, 1)));
    for (float& value : values.at) value *= __uint_as_float(raw.z) * 256;
    return values;
}

template <TensorType type>
__device__ __forceinline__ Eight unpack_eight(const RawEight& raw) {
    if (type == TensorType::fp8) return unpack_fp8(raw.first);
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

// --- Integer types, a group at a time ---

// The codes are the indices, and the further codes three words that hold the record. Beside the scale are the record's
// place in those, and the type.
__device__ __forceinline__ RawGroup load_grid_group(const PackedMatrix& matrix, unsigned index) {
    const GridFormat& grid = device_grid(matrix.type);
    const auto* indices = &element<std::uint32_t>(matrix.planes[plane::codes].data, index * grid.index_words);
    // Counted from a multiple of 32 groups, a bit's number does not overflow.
    const auto* records =
        &element<std::uint32_t>(matrix.planes[plane::more_codes].data, index / 32 * grid.record_bits());
    const unsigned first = index % 32 * grid.record_bits();
    const unsigned last = (first + grid.record_bits() - 1) / 32;
    return {{indices[0], indices[grid.index_words - 1], 0, 0},
            {records[first / 32], records[min(first / 32 + 1, last)], records[last], 0},
            {element<std::uint16_t>(matrix.planes[plane::block_scales].data, index / 8), first % 32,
             static_cast<std::uint32_t>(matrix.type), 0}};
}

__device__ __forceinline__ TensorType type_of(const RawGroup& raw) { return static_cast<TensorType>(raw.scales.z); }

__device__ __forceinline__ GridChunk grid_chunk(const RawGroup& raw) {
    const std::uint32_t low = __funnelshift_r(raw.more_codes.x, raw.more_codes.y, raw.scales.y);
    const std::uint32_t high = __funnelshift_r(raw.more_codes.y, raw.more_codes.z, raw.scales.y);
    return {{raw.codes.x, raw.codes.y}, std::uint64_t{high} << 32 | low};
}

template <int index_words>
__device__ __forceinline__ Codes unpack_grid(const RawGroup& raw) {
    const GridFormat& grid = device_grid(type_of(raw));
    const GridChunk chunk = grid_chunk(raw);
    const uint4 levels = device_levels[raw.scales.z];
    Codes codes;
#pragma unroll
    for (int octet = 0; octet < 4; ++octet) {
        const std::uint32_t magnitudes =
            chunk.magnitudes<index_words>(grid, &device_grid_entries[grid.first_entry], octet);
        const std::uint32_t signs = chunk.signs(grid, octet);
        // With three magnitudes, one permutation reaches all levels.
        const auto half = [&](int which) {
            return index_words == 1 ? __byte_perm(levels.x, levels.z, (magnitudes | signs << 2) >> 16 * which)
                                    : look_up_levels(levels, magnitudes | signs << 3, which);
        };
        codes.words[2 * octet] = __byte_perm(half(0), half(1), 0x6420);
        codes.words[2 * octet + 1] = __byte_perm(half(0), half(1), 0x7531);
    }
    return codes;
}

// `index` counts groups from the start of the matrix.
template <TensorType type>
__device__ __forceinline__ RawGroup load_group(const PackedMatrix& matrix, unsigned index) {
    using F = Format<type>;
    if constexpr (F::has_grid) return load_grid_group(matrix, index);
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
    } else if (type == TensorType::iq4_nl && matrix.type == TensorType::mxfp4) {
        raw.scales = make_uint4(0x3c00, element<std::uint8_t>(scales, block), 0, 0);  // a float16 1, and the exponent
    } else {
        raw.scales = make_uint4(element<std::uint16_t>(scales, block), 128, 0, 0);
    }
    if constexpr (F::has_levels) raw.scales.z = static_cast<std::uint32_t>(matrix.type);
    if constexpr (type == TensorType::q6_k || type == TensorType::q2_k) {
        raw.scales.y = element<std::uint16_t>(matrix.planes[plane::group_scales].data, index);
    }
    return raw;
}

__device__ __forceinline__ void zero_weights(RawGroup& raw) { raw.scales.x = 0; }

// Q2_K's codes come multiplied by the 4-bit scale of their half.
template <TensorType type>
__device__ __forceinline__ Codes unpack_codes(const RawGroup& raw) {
    if constexpr (Format<type>::has_grid)
        return device_grid(type_of(raw)).index_words == 1 ? unpack_grid<1>(raw) : unpack_grid<2>(raw);
    constexpr int bits = Format<type>::bits;
    const Codes stored = join_codes(raw.codes, raw.more_codes);
    Codes codes;
#pragma unroll
    for (int j = 0; j < 8; ++j) {
        std::uint32_t& word = codes.words[j];
        if constexpr (Format<type>::has_levels) {
            word = look_up_levels(device_levels[raw.scales.z], stored.words[j / 2], j % 2);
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
    if constexpr (F::has_grid) {
        const GridFormat& grid = device_grid(type_of(raw));
        const auto half = [&](int which) {
            return scale * grid.unit * static_cast<float>(grid_chunk(raw).scale(grid, which));
        };
        return make_float2(half(0), half(1));
    } else if constexpr (type == TensorType::iq4_nl) {
        return make_float2(scale * __int_as_float(mxfp4_scale_bits(static_cast<int>(raw.scales.y))), 0);
    } else if constexpr (type == TensorType::q6_k) {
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

}  // namespace qwenrt::cuda
