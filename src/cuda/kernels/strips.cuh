// Reading the host's layout of quantized weights, which core/tensor/strips.h describes.
#pragma once

#include "core/tensor/strips.h"
#include "cuda/kernels/format.cuh"

namespace qwenrt::cuda {

// One group of one row, and the block that it belongs to.
template <TensorType type>
class StripGroup {
    using F = Format<type>;

public:
    __device__ __forceinline__ StripGroup(const StripMatrix& matrix, int row, int group) : row_(row % strip_rows) {
        constexpr int header_size = strip_rows * F::header_bytes;
        constexpr int slab_size = slab_chunks / F::block_groups * header_size + slab_chunks * chunk_bytes(F::bits);
        const int first = group / slab_chunks * slab_chunks;
        const int blocks = min(slab_chunks, matrix.shape.columns / group_size - first) / F::block_groups;
        const std::byte* slab =
            matrix.strip(row / strip_rows) + static_cast<std::size_t>(group / slab_chunks) * slab_size;
        header_ = slab + (group - first) / F::block_groups * header_size;
        chunk_ = slab + blocks * header_size + (group - first) * chunk_bytes(F::bits);
    }

    // Unsigned, in order.
    __device__ __forceinline__ Codes codes() const {
        constexpr int low = low_bits(F::bits);
        constexpr int high = F::bits - low;
        const auto field = [&](int first_plane, int bits, int step) {
            return word(chunk_, first_plane + step * bits / 8) >> (step * bits % 8) & 0x01010101U * ((1U << bits) - 1);
        };
        Codes codes;
#pragma unroll
        for (int step = 0; step < chunk_steps; ++step) {
            codes.words[step] = field(0, low, step);
            if constexpr (high > 0) codes.words[step] |= field(low, high, step) << low;
        }
        return codes;
    }

    // The block's, as float16. The second is a minimum or a negated zero point.
    __device__ __forceinline__ std::uint16_t scale() const { return element<std::uint16_t>(header_, row_); }
    __device__ __forceinline__ std::uint16_t minimum() const {
        return element<std::uint16_t>(header_, strip_rows + row_);
    }

    // MXFP4's, in place of those.
    __device__ __forceinline__ std::uint8_t exponent() const { return element<std::uint8_t>(header_, row_); }

    // One of the block's numbers: 6 bits, or a byte.
    __device__ __forceinline__ std::uint32_t number(int index) const {
        const std::byte* planes = header_ + (F::has_minimum || F::has_half_minimums ? 2 : 1) * half_plane_bytes;
        if constexpr (F::group_bits != 6) {
            return word(planes, index / 4) >> (index % 4 * 8) & 0xff;
        } else {
            if (type == TensorType::iq4_xs && index >= 5) {
                const std::uint32_t half = element<std::uint16_t>(planes + plane_bytes, row_ % 16 * 2 + row_ / 16);
                return (half | word(planes, 0) >> 30 << 16) >> (index % 5 * 6) & 63;
            }
            if (index == 15) return word(planes, 0) >> 30 | word(planes, 1) >> 30 << 2 | word(planes, 2) >> 30 << 4;
            return word(planes, index / 5) >> (index % 5 * 6) & 63;
        }
    }

    // One of the two that the block has for a group of 32: its scale and its minimum, or those of its halves.
    __device__ __forceinline__ std::uint32_t number(int group, int which) const {
        return number(F::has_minimum ? group + 8 * which : 2 * group + which);
    }

private:
    __device__ __forceinline__ std::uint32_t word(const std::byte* planes, int index) const {
        return element<std::uint32_t>(planes, index * strip_rows + row_);
    }

    int row_;
    const std::byte* header_;
    const std::byte* chunk_;
};

class Fp8Group {
    using F = Format<TensorType::fp8>;

public:
    __device__ __forceinline__ Fp8Group(const StripMatrix& matrix, int row, int group)
        : row_(row % strip_rows), group_(group % F::block_groups) {
        constexpr std::size_t block_size = strip_bytes(TensorType::fp8, F::block_groups * group_size);
        block_ = matrix.strip(row / strip_rows) + group / F::block_groups * block_size;
    }

    __device__ __forceinline__ Codes codes() const {
        const auto* pairs = &element<std::uint16_t>(block_ + plane_bytes + group_ * chunk_bytes(8), row_);
        Codes codes;
#pragma unroll
        for (int j = 0; j < 8; ++j)
            codes.words[j] = pairs[2 * j * strip_rows] | std::uint32_t{pairs[(2 * j + 1) * strip_rows]} << 16;
        return codes;
    }

    __device__ __forceinline__ float scale() const { return element<float>(block_, row_); }

private:
    int row_;
    int group_;
    const std::byte* block_;
};

class GridGroup {
public:
    __device__ __forceinline__ GridGroup(const StripMatrix& matrix, int row, int group)
        : grid_(device_grid(matrix.shape.type)), row_(row % strip_rows) {
        const std::size_t index_bytes = grid_.index_words * plane_bytes;
        const std::size_t block_size = slab_chunks * index_bytes + record_bytes() + half_plane_bytes;
        const std::byte* block = matrix.strip(row / strip_rows) + group / slab_chunks * block_size;
        indices_ = block + group % slab_chunks * index_bytes;
        records_ = block + slab_chunks * index_bytes;
    }

    __device__ __forceinline__ std::uint32_t indices(int word) const {
        return element<std::uint32_t>(indices_, word * strip_rows + row_);
    }

    // 16 bits of the block's records.
    __device__ __forceinline__ std::uint16_t records(int half) const {
        const bool is_whole_plane = (half | 1) < grid_.record_bits() / 2;
        return element<std::uint16_t>(records_ + half / 2 * plane_bytes, is_whole_plane ? 2 * row_ + half % 2 : row_);
    }

    __device__ __forceinline__ std::uint16_t scale() const {
        return element<std::uint16_t>(records_ + record_bytes(), row_);
    }

private:
    __device__ __forceinline__ int record_bytes() const { return grid_.record_bits() * strip_rows; }

    const GridFormat& grid_;
    int row_;
    const std::byte* indices_;
    const std::byte* records_;
};

}  // namespace qwenrt::cuda
