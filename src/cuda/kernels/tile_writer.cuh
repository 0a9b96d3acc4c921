// Writing the tiles that tiles.cuh describes.
#pragma once

#include "cuda/kernels/tiles.cuh"

namespace qwenrt::cuda {

// A group as files have it.
struct PlainGroup {
    Codes codes;               // unsigned, in order
    float2 block;              // its scale and its minimum
    std::uint32_t numbers[2];  // its scale and minimum, or those of its halves, as their lowest bits
};

// The inverse of TileGroup, from this lane's groups of the four quarters.
template <TensorType type>
class TileWriter {
    using L = TileLayout<type>;

public:
    __device__ __forceinline__ TileWriter(std::byte* bytes, unsigned tile)
        : codes_(bytes + L::codes_at(tile)),
          scales_(bytes + L::scales_at(tile)),
          writes_scales_(L::codes_at(tile) == 0) {}

    __device__ __forceinline__ void write(int quarter, const PlainGroup& group) {
        write_codes(quarter, group.codes);
        write_block(quarter, group.block);
        const std::uint32_t first = group.numbers[0];
        const std::uint32_t second = group.numbers[1];
        std::byte* numbers = codes_ + L::numbers;
        if constexpr (L::has_group_bytes) {
            element<std::uint16_t>(numbers, 4 * lane_index() + quarter) =
                (first | second << 8) ^ (L::has_half_scales ? 0x8080 : 0);
        } else if constexpr (type == TensorType::iq4_xs) {
            element<std::uint8_t>(numbers, 4 * lane_index() + quarter) = (first ^ 32) + 96;
        } else if constexpr (L::group_bits == 6) {
            const std::uint32_t pair = (first | second << 16) ^ (L::has_half_scales ? 0x00200020 : 0);
            if (quarter < 3) word_ |= (quarter == 2 ? pair & 0x000f000f : pair) << (6 * quarter);
            if (quarter >= 2) half_word_ |= quarter == 2 ? (pair & 0x00300030) << 2 : pair;
            if (quarter < 3) return;
            element<std::uint32_t>(numbers, lane_index()) = word_;
            element<std::uint16_t>(numbers + 128, lane_index()) = __byte_perm(half_word_, 0, 0x4420);
        }
    }

private:
    __device__ __forceinline__ void write_codes(int quarter, const Codes& plain) const {
        Codes packed{};
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            const std::uint32_t four = swap_middle_bytes(plain.words[j]);
            if constexpr (L::has_levels) {
                packed.words[j / 2] |= to_nibbles(four) << (j % 2 * 16);
            } else if constexpr (L::bits == 6) {
                if (j < 6) packed.words[j] = four;
                for (int i = 0; j >= 6 && i < 3; ++i) packed.words[3 * (j - 6) + i] |= four << (6 - 2 * i) & 0xc0c0c0c0;
            } else {
                put_top_aligned_word<L::bits>(packed, j, four << (8 - L::bits));
            }
        }
        const auto field = [&](int start, int words, int first) {
#pragma unroll
            for (int i = 0; i < words; ++i) {
                const int word = quarter * words + i;
                element<std::uint32_t>(codes_ + start, (word / 4 * warp_size + lane_index()) * 4 + word % 4) =
                    packed.words[first + i];
            }
        };
        field(0, L::low_words, 0);
        field(L::high_codes, L::high_words, 4);
    }

    __device__ __forceinline__ void write_block(int quarter, float2 block) const {
        if (!writes_scales_ || (L::has_row_blocks && lane_index() % 4 != 0)) return;
        constexpr bool numbers_over_64 = type == TensorType::q6_k || type == TensorType::iq4_xs;
        constexpr float unit = (type == TensorType::fp8 ? 0x1p88F
                                : numbers_over_64       ? 0x1p107F
                                                        : 0x1p101F) /
                               (1 << L::code_shift);
        const std::uint32_t pair = pack_bf16(block.x * unit, block.y / weight_shrink);
        const int index = (L::has_row_blocks ? lane_index() / 4 : lane_index()) * 4 + quarter;
        if constexpr (L::has_block_minimum) {
            element<std::uint32_t>(scales_, index) = pair;
        } else {
            element<std::uint16_t>(scales_, index) = static_cast<std::uint16_t>(pair);
        }
    }

    std::byte* codes_;
    std::byte* scales_;
    bool writes_scales_;
    std::uint32_t word_ = 0;
    std::uint32_t half_word_ = 0;
};

}  // namespace qwenrt::cuda
