// How each quantized type lies within a tile, and how it becomes BF16.
//
// Read as BF16, the bits of a byte u are the subnormal u * 2^-133. So a mask and one fused multiply-add turn two codes
// into two weights, with no conversion and no offset to cancel. The weights come out too small by weight_shrink,
// because 2^133 times a scale would overflow. Instructions are what limits an H100 here, so scales too are stored such
// that packed BF16 arithmetic unpacks them.
//
// Codes are unsigned, and come as eight fours: the bytes of weights 4j, 4j + 2, 4j + 1 and 4j + 3. They lie in one
// field or two. Of a field, a lane has 1, 2 or 4 words for each quarter; each four of its words lie beside the other
// lanes'.
//   2, 3 bits   Two words, with the top pairs of four j moved down by 2 (j % 4). Then the third bits, at bit j.
//   4, 5 bits   Four words, with four 2i in the high nibbles of word i and the next in the low. Then the fifth bits.
//   6 bits      Fours 0 to 3, then 4 and 5, in the low bits of bytes. The top pairs of three words make another four.
//   8 bits      Fours 0 to 3, then 4 to 7. FP8's fields, moved to their places in BF16, are its value * 2^-120.
//   IQ4         Four words of plain nibbles, in the fours' order.
// Then come the blocks' scales as BF16, each with its minimum if it has one: four for each lane, or for each row g if
// blocks are as wide as a tile. Then a lane's numbers for its groups:
//   Q4_K, Q5_K  A word, then half a word. The low halves of both hold 6-bit scales and the high halves minimums:
//               quarters 0, 1 and 4 bits of 2; then quarter 3 and the rest.
//   Q3_K        The same, with the two scales plus 32.
//   Q6_K        Four pairs of bytes: a scale plus 128.
//   IQ4_XS      Four such bytes.
//   Q2_K        Four pairs of bytes: a scale below a minimum. The blocks' scales lie between two tiles.
#pragma once

#include "cuda/kernels.h"
#include "cuda/kernels/format.cuh"

namespace qwenrt::cuda {

__device__ __forceinline__ std::uint32_t multiply_bf16(std::uint32_t a, std::uint32_t b) {
    return fma_bf16(a, b, 0x80008000);
}

__device__ __forceinline__ float bf16_half(std::uint32_t pair, int half) {
    return __uint_as_float(half == 0 ? pair << 16 : pair & 0xffff0000);
}

// Between a four and its weights' own order, either way.
__device__ __forceinline__ std::uint32_t swap_middle_bytes(std::uint32_t four) { return __byte_perm(four, 0, 0x3120); }

// Calls `visit` with the type's tile_type() as a compile-time constant, on a GPU that has the bf16 tier. The
// type is quantized, or else 16-bit.
template <bool quantized, class Visitor>
__device__ __forceinline__ void visit_tile_type(TensorType type, const Visitor& visit) {
    visit_type<tile_type>(type, [&](auto constant) {
        using F = Format<decltype(constant)::value>;
        if constexpr (is_compiled<Tier::bf16> && (quantized ? F::quantized : F::bits == 16)) visit(constant);
    });
}

template <TensorType type>
struct TileLayout : Format<type> {
    using F = Format<type>;
    static constexpr int bytes = tile_bytes(type);
    static constexpr int shared_bytes = tile_shared_bytes(type);
    static constexpr int low_words = F::top_bits;
    static constexpr int high_words = F::bits - low_words;
    static constexpr int high_codes = 512 * low_words;
    static constexpr bool has_block_minimum = F::has_minimum || F::has_half_minimums;
    static constexpr bool has_halves = F::has_half_scales || F::has_half_minimums;
    static constexpr bool has_row_blocks = F::block_groups >= tile_groups;
    static constexpr int block_scales = 512 * F::bits;
    static constexpr int numbers =
        block_scales + (has_row_blocks ? 64 : 256) * (has_block_minimum ? 2 : 1) - shared_bytes;
    // A four's bytes are the codes moved up by this many bits.
    static constexpr int code_shift = F::has_levels || F::bits == 6 || F::bits == 2 ? 0 : 8 - F::bits;

    // Where a tile's bytes start, and where its codes and its blocks' scales are within them.
    static __device__ __forceinline__ std::size_t offset(unsigned tile) {
        return std::size_t{tile} * (bytes - shared_bytes / 2) - tile % 2 * (shared_bytes / 2);
    }
    static __device__ __forceinline__ int codes_at(unsigned tile) { return static_cast<int>(tile % 2) * shared_bytes; }
    static __device__ __forceinline__ int scales_at(unsigned tile) {
        return shared_bytes == 0 ? block_scales : static_cast<int>(1 - tile % 2) * (bytes - shared_bytes);
    }
};

// Word i of entry `index`. `whole` loads the entry, which a caller that takes all four quarters then shares.
template <class Entry, bool whole>
__device__ __forceinline__ std::uint32_t entry_word(const std::byte* entries, int index, int i) {
    if constexpr (!whole) {
        return element<std::uint32_t>(entries, index * static_cast<int>(sizeof(Entry) / 4) + i);
    } else if constexpr (sizeof(Entry) == 8) {
        const uint2 words = element<uint2>(entries, index);
        return i == 0 ? words.x : words.y;
    } else {
        return join_codes(element<uint4>(entries, index), {}).words[i];
    }
}

// `bytes` are those of tile number `tile`, in shared or global memory.
template <TensorType type, bool whole>
__device__ __forceinline__ RawGroup load_tile_group(const std::byte* bytes, unsigned tile, int quarter, int lane) {
    using L = TileLayout<type>;
    const std::byte* codes = bytes + L::codes_at(tile);
    const auto field = [&](int start, int words) {
        if (words == 4) return element<uint4>(codes + start, quarter * warp_size + lane);
        const auto word = [&](int i) {
            return entry_word<uint4, whole>(codes + start, i / 4 * warp_size + lane, i % 4);
        };
        return make_uint4(word(quarter * words), words == 2 ? word(quarter * words + 1) : 0, 0, 0);
    };
    RawGroup raw{.codes = field(0, L::low_words)};
    if constexpr (L::high_words > 0) raw.more_codes = field(L::high_codes, L::high_words);

    const std::byte* scales = bytes + L::scales_at(tile);
    const int entry = L::has_row_blocks ? lane / 4 : lane;
    raw.scales.x = L::has_block_minimum ? entry_word<uint4, whole>(scales, entry, quarter)
                                        : entry_word<uint2, whole>(scales, entry, quarter / 2);
    if constexpr (L::has_group_bytes) {
        raw.scales.y = entry_word<uint2, whole>(codes + L::numbers, lane, quarter / 2);
    } else if constexpr (L::group_bits > 0) {
        raw.scales.y = element<std::uint32_t>(codes + L::numbers, lane);
        if constexpr (!L::has_levels) raw.scales.z = element<std::uint16_t>(codes + L::numbers + 128, lane);
    }
    return raw;
}

// 32 weights of one row.
template <TensorType type>
class TileGroup {
    using L = TileLayout<type>;

public:
    __device__ __forceinline__ TileGroup(const RawGroup& raw, int quarter)
        : codes_(join_codes(raw.codes, raw.more_codes)) {
        const std::uint32_t block = L::has_block_minimum ? raw.scales.x : twice(raw.scales.x, quarter % 2);
        // Floats from 128 to 255 are whole numbers, so 0x4300 | n is 128 + n.
        const auto times = [](std::uint32_t numbers, std::uint32_t factors) {
            return fma_bf16(numbers | 0x43004300, factors, multiply_bf16(factors, 0xc300c300));
        };
        if constexpr (type == TensorType::q2_k) {
            const std::uint32_t bytes = byte_pair(raw, quarter);
            scales_ = times(bytes & 0x000f000f, twice(block, 0));
            offsets_ = times(bytes >> 4 & 0x000f000f, twice(block, 1));
        } else if constexpr (L::has_minimum) {
            scales_ = offsets_ = L::group_bits == 0 ? block : times(six_bit_pair(raw, quarter), block);
        } else {
            scales_ = block;
            if constexpr (type == TensorType::q3_k) {
                scales_ = multiply_bf16(fma_bf16(six_bit_pair(raw, quarter) | 0x43004300, 0x3f803f80, 0xc320c320),
                                        block);  // less 160
            } else if constexpr (L::group_bits > 0) {
                // Times 2^127, less 2: each scale over 64.
                scales_ = multiply_bf16(fma_bf16(byte_pair(raw, quarter), 0x7f007f00, 0xc000c000), block);
            }
            offsets_ = multiply_bf16(scales_, L::bits == 6 ? 0x80208020 : 0x80808080);  // the byte -32, or -128
        }
        if constexpr (L::code_shift == 4) low_scale_ = multiply_bf16(twice(scales_, 0), 0x41804180);  // 16
    }

    // Weights 8 * piece on.
    __device__ __forceinline__ uint4 eight(int piece) const {
        const std::uint32_t scale = this->scale(piece / 2);
        const std::uint32_t offset = this->offset(piece / 2);
        if constexpr (L::code_shift == 4) {
            const std::uint32_t even = codes_.words[piece];
            const std::uint32_t odd = even >> 8;
            return make_uint4(fma_bf16(even & 0x00f000f0, scale, offset), fma_bf16(odd & 0x00f000f0, scale, offset),
                              fma_bf16(even & 0x000f000f, low_scale_, offset),
                              fma_bf16(odd & 0x000f000f, low_scale_, offset));
        } else {
            const auto two = [&](int j, int odd) {
                if constexpr (type == TensorType::fp8) {
                    const std::uint32_t high = odd == 0 ? four(j) << 8 : four(j);
                    return multiply_bf16((high & 0x80008000) | (high >> 4 & 0x07f007f0), scale);
                }
                return fma_bf16(__byte_perm(four(j), 0, odd == 0 ? 0x4240 : 0x4341), scale, offset);
            };
            return make_uint4(two(2 * piece, 0), two(2 * piece, 1), two(2 * piece + 1, 0), two(2 * piece + 1, 1));
        }
    }

    __device__ __forceinline__ std::uint32_t four(int j) const {
        const auto& words = codes_.words;
        if constexpr (L::has_levels) {
            constexpr uint4 levels = level_words(iq4_levels, 0);
            return look_up_levels(levels, words[j / 2], j % 2);
        } else if constexpr (L::bits == 2) {
            return words[j / 4] >> (6 - j % 4 * 2) & 0x03030303;
        } else if constexpr (L::bits == 6) {
            if (j < 6) return words[j] & 0x3f3f3f3f;
            const int first = 3 * (j - 6);
            return (words[first] >> 6 & 0x03030303) | (words[first + 1] >> 4 & 0x0c0c0c0c) |
                   (words[first + 2] >> 2 & 0x30303030);
        } else {
            return top_aligned_word<L::bits>(codes_, j);
        }
    }

    // Both twice. A weight of that half of the group is its byte times the scale, plus the offset.
    __device__ __forceinline__ std::uint32_t scale(int half) const { return twice(scales_, L::has_halves ? half : 0); }
    __device__ __forceinline__ std::uint32_t offset(int half) const {
        return twice(offsets_, L::has_halves ? half : 1);
    }

    static __device__ __forceinline__ std::uint32_t byte_pair(const RawGroup& raw, int quarter) {
        return __byte_perm(raw.scales.y, 0,
                           L::has_levels ? 0x4040 + 0x0101 * quarter : 0x4140 + 0x0202 * (quarter % 2));
    }

private:
    static __device__ __forceinline__ std::uint32_t six_bit_pair(const RawGroup& raw, int quarter) {
        const std::uint32_t first = raw.scales.y;
        const std::uint32_t second = __byte_perm(raw.scales.z, 0, 0x4140);
        if (quarter == 2) return (first >> 12 & 0x000f000f) | (second >> 2 & 0x00300030);
        return (quarter == 3 ? second : first >> (6 * quarter)) & 0x003f003f;
    }

    Codes codes_;
    std::uint32_t scales_;
    std::uint32_t offsets_;
    std::uint32_t low_scale_ = 0;  // for low nibbles, which stay in place
};

}  // namespace qwenrt::cuda
