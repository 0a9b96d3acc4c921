// How the prompt kernel reads planes, tiles and inputs, and puts them into shared memory in one form.
#pragma once

#include "cuda/kernels/prompt_tile.cuh"
#include "cuda/kernels/tile_places.cuh"

namespace qwenrt::cuda {

// One piece of a weight row, on its way from global to shared memory: a group, or eight floats.
template <TensorType type>
class PlanePiece {
public:
    using Matrix = PackedMatrix;

    __device__ __forceinline__ void fetch(const PackedMatrix& weights, unsigned row, int row_pieces, int piece) {
        if constexpr (Format<type>::has_integers) {
            raw_ = load_group<type>(weights, row * row_pieces + piece);
        } else {
            raw_ = load_raw_eight<type>(weights, row * row_pieces + piece);
        }
    }

    __device__ __forceinline__ Codes codes() const { return unpack_codes<type>(raw_); }
    __device__ __forceinline__ float2 scales(int group) const { return product_scales<type>(raw_, group); }
    __device__ __forceinline__ Eight floats() const { return unpack_eight<type>(raw_); }

private:
    std::conditional_t<Format<type>::has_integers, RawGroup, RawEight> raw_;
};

// A matrix of tiles, or one of a gated pair.
struct TileRows {
    TiledMatrix matrix;
    int first_row;
    int rows;
};

// Gives a group of tiles in the terms of planes.
template <TensorType type>
class TilePiece {
    using L = TileLayout<type>;

public:
    using Matrix = TileRows;

    __device__ __forceinline__ void fetch(const TileRows& weights, unsigned row, int /*row_pieces*/, int piece) {
        const LanePlace place = lane_place(weights.matrix, weights.first_row + row, piece);
        raw_ = load_tile_group<type>(weights.matrix, place);
        quarter_ = place.quarter;
    }

    __device__ __forceinline__ Codes codes() const {
        const TileGroup<type> group(raw_, quarter_);
        Codes codes;
#pragma unroll
        for (int j = 0; j < 8; ++j) {
            const std::uint32_t bytes = swap_middle_bytes(group.four(j));
            codes.words[j] =
                L::has_half_minimums ? bytes * (numbers() >> (j / 4 * 16) & 15) : (bytes << top_shift) ^ 0x80808080;
        }
        return codes;
    }

    __device__ __forceinline__ float2 scales(int /*group*/) const {
        if constexpr (L::has_half_minimums) {
            const float minimum = bf16_half(raw_.scales.x, 1) * weight_shrink;
            return make_float2(byte_unit(twice(raw_.scales.x, 0)),
                               with_half_minimums(minimum, __byte_perm(numbers(), 0, 0x4420)));
        } else {
            const TileGroup<type> group(raw_, quarter_);
            const auto unit = [&](int half) { return byte_unit(group.scale(half)) / (1 << top_shift); };
            return make_float2(
                unit(0), L::has_minimum ? fmaf(128, unit(0), bf16_half(group.offset(0), 1) * weight_shrink) : unit(1));
        }
    }

private:
    static constexpr int top_shift = L::bits == 6 ? 2 : 0;

    // What a byte's 1 stands for, given a scale of TileGroup.
    static __device__ __forceinline__ float byte_unit(std::uint32_t scale) { return bf16_half(scale, 1) * 0x1p-101F; }
    __device__ __forceinline__ std::uint32_t numbers() const { return TileGroup<type>::byte_pair(raw_, quarter_); }

    RawGroup raw_;
    int quarter_;
};

// A piece of a weight row, and the same of an input row.
template <TensorType type, class Weights>
class Pieces {
    static constexpr bool has_integers = Format<type>::has_integers;
    static constexpr TensorType input_type = type == TensorType::fp8 ? TensorType::bf16 : type;

public:
    static constexpr int columns = has_integers ? group_size : 8;

    __device__ __forceinline__ void fetch(const typename Weights::Matrix& weights, unsigned output,
                                          const RoundedRows& input, unsigned row, int row_pieces, int piece) {
        weights_.fetch(weights, output, row_pieces, piece);
        const unsigned index = row * row_pieces + piece;
        constexpr int loads = has_integers ? 2 : Format<input_type>::bits / 16;
        inputs_.first = element<uint4>(input.values, loads * index);
        inputs_.second = element<uint4>(input.values, loads * index + loads - 1);
        if constexpr (has_integers) {
            scales_ = element<float2>(input.values + static_cast<std::size_t>(input.rows) * input.columns, index);
        }
    }

    __device__ __forceinline__ void stash(Tile& tile, int row, int piece, int group) const {
        uint4* weights = &tile.weights.values[row][2 * piece];
        uint4* inputs = &tile.inputs.values[row][2 * piece];
        if constexpr (has_integers) {
            const Codes codes = weights_.codes();
            weights[0] = make_uint4(codes.words[0], codes.words[1], codes.words[2], codes.words[3]);
            weights[1] = make_uint4(codes.words[4], codes.words[5], codes.words[6], codes.words[7]);
            inputs[0] = inputs_.first;
            inputs[1] = inputs_.second;
            tile.weights.scales[piece][row] = weights_.scales(group);
            tile.inputs.scales[piece][row] = scales_;
        } else {
            store_eight(weights, weights_.floats());
            store_eight(inputs, unpack_eight<input_type>(inputs_));
        }
    }

private:
    Weights weights_;
    RawEight inputs_;
    float2 scales_;
};

}  // namespace qwenrt::cuda
