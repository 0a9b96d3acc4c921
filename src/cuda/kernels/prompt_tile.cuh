// A prompt product's tile in shared memory, and a warp's products of one group of it on each tier.
#pragma once

#include "cuda/kernels/product.cuh"

namespace qwenrt::cuda {

// A block multiplies 128 weight rows by 128 input rows, four pieces of 32 bytes at a time.
inline constexpr int tile_rows = 128;
inline constexpr int tile_pieces = 4;

// Both paddings put the rows that are read or written together into different banks.
struct TileOperand {
    uint4 values[tile_rows][2 * tile_pieces + 1];
    float2 scales[tile_pieces][tile_rows + 4];
};

struct Tile {
    TileOperand weights;
    TileOperand inputs;
};

// A warp has 64 weight rows by 32 input rows, as 4 x 4 mma results of 16 x 8. Every tier keeps that layout:
// sums[i][j][e] is the product of weight_row(i, e) and input_row(j, e).
using TileSums = float[4][4][4];

__device__ __forceinline__ int first_weight_row() { return warp_index() % 2 * 64; }
__device__ __forceinline__ int first_input_row() { return warp_index() / 2 * 32; }
__device__ __forceinline__ int weight_row(int i, int e) {
    return first_weight_row() + 16 * i + lane_index() / 4 + e / 2 * 8;
}
__device__ __forceinline__ int input_row(int j, int e) {
    return first_input_row() + 8 * j + lane_index() % 4 * 2 + e % 2;
}

// One group of all the warp's input rows, and of 16 of its weight rows.
template <Tier tier>
class GroupFragments {
public:
    __device__ __forceinline__ void load_inputs(const TileOperand& tile, int piece) {
        const int row = first_input_row() + lane_index() % 8 + lane_index() / 16 * 8;
        const int column = 2 * piece + lane_index() / 8 % 2;
        load_matrices(inputs_[0], &tile.values[row][column]);
        load_matrices(inputs_[1], &tile.values[row + 16][column]);
    }

    __device__ __forceinline__ void load_weights(const TileOperand& tile, int piece, int i) {
        const int row = first_weight_row() + 16 * i + lane_index() % 16;
        load_matrices(weights_, &tile.values[row][2 * piece + lane_index() / 16]);
    }

    // Takes minimum_codes() as the weights. `scales` are those of this lane's two rows.
    __device__ __forceinline__ void load_minimums(const float2 (&scales)[2]) {
#pragma unroll
        for (int i = 0; i < 4; ++i) weights_[i] = half_minimum(scales[i % 2], i / 2);
    }

    __device__ __forceinline__ void add_half(int (&dots)[4], int j, int half) const {
        if constexpr (tier == Tier::ampere) {
            mma_s8_m16n8k16(dots, weights_[2 * half], weights_[2 * half + 1], input(j, half));
        } else {
            mma_s8_m8n8k16(dots[0], dots[1], weights_[2 * half], input(j, half));
            mma_s8_m8n8k16(dots[2], dots[3], weights_[2 * half + 1], input(j, half));
        }
    }

    __device__ __forceinline__ void add_whole(int (&dots)[4], int j) const {
        if constexpr (tier == Tier::ampere) {
            mma_s8_m16n8k32(dots, weights_, input(j, 0), input(j, 1));
        } else {
            add_half(dots, j, 0);
            add_half(dots, j, 1);
        }
    }

private:
    __device__ __forceinline__ std::uint32_t input(int j, int half) const { return inputs_[j / 2][j % 2 * 2 + half]; }

    std::uint32_t inputs_[2][4];
    std::uint32_t weights_[4];
};

// Without tensor cores, a lane holds the whole group of each row that it needs.
template <>
class GroupFragments<Tier::dp4a> {
public:
    __device__ __forceinline__ void load_inputs(const TileOperand& tile, int piece) {
#pragma unroll
        for (int n = 0; n < 8; ++n) inputs_[n] = load(tile, input_row(n / 2, n % 2), piece);
    }

    __device__ __forceinline__ void load_weights(const TileOperand& tile, int piece, int i) {
        weights_[0] = load(tile, weight_row(i, 0), piece);
        weights_[1] = load(tile, weight_row(i, 2), piece);
    }

    __device__ __forceinline__ void load_minimums(const float2 (&scales)[2]) {
        weights_[0] = minimum_codes(scales[0]);
        weights_[1] = minimum_codes(scales[1]);
    }

    __device__ __forceinline__ void add_half(int (&dots)[4], int j, int half) const {
#pragma unroll
        for (int e = 0; e < 4; ++e) dots[e] = add_half_dot(dots[e], weights_[e / 2], inputs_[2 * j + e % 2], half);
    }

    __device__ __forceinline__ void add_whole(int (&dots)[4], int j) const {
        add_half(dots, j, 0);
        add_half(dots, j, 1);
    }

private:
    static __device__ __forceinline__ Codes load(const TileOperand& tile, int row, int piece) {
        return join_codes(tile.values[row][2 * piece], tile.values[row][2 * piece + 1]);
    }

    Codes inputs_[8];
    Codes weights_[2];
};

template <TensorType type, Tier tier>
__device__ __forceinline__ void multiply_group(const Tile& tile, int piece, TileSums& sums) {
    GroupFragments<tier> fragments;
    fragments.load_inputs(tile.inputs, piece);
    float2 input_scales[4][2];
#pragma unroll
    for (int j = 0; j < 4; ++j) {
        const float4 both = element<float4>(&tile.inputs.scales[piece][input_row(j, 0)]);
        input_scales[j][0] = make_float2(both.x, both.y);
        input_scales[j][1] = make_float2(both.z, both.w);
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        fragments.load_weights(tile.weights, piece, i);
        const float2 scales[2] = {tile.weights.scales[piece][weight_row(i, 0)],
                                  tile.weights.scales[piece][weight_row(i, 2)]};
        [[maybe_unused]] GroupFragments<tier> minimums;
        if constexpr (Format<type>::has_half_minimums) {
            minimums = fragments;
            minimums.load_minimums(scales);
        }
#pragma unroll
        for (int j = 0; j < 4; ++j) {
            int dots[4] = {dot_start, dot_start, dot_start, dot_start};
            int second_dots[4] = {dot_start, dot_start, dot_start, dot_start};
            if constexpr (Format<type>::has_half_scales) {
                fragments.add_half(dots, j, 0);
                fragments.add_half(second_dots, j, 1);
            } else {
                fragments.add_whole(dots, j);
                if constexpr (Format<type>::has_half_minimums) minimums.add_whole(second_dots, j);
            }
#pragma unroll
            for (int e = 0; e < 4; ++e) {
                sums[i][j][e] =
                    add_group<type>(sums[i][j][e], dots[e], second_dots[e], scales[e / 2], input_scales[j][e % 2]);
            }
        }
    }
}

// A piece of a float tile is eight float32 values.
__device__ __forceinline__ void multiply_eight(const Tile& tile, int piece, TileSums& sums) {
    const auto load = [piece](const TileOperand& operand, int row) {
        return load_eight(reinterpret_cast<const float*>(&operand.values[row][2 * piece]));
    };
    Eight inputs[8];
#pragma unroll
    for (int n = 0; n < 8; ++n) inputs[n] = load(tile.inputs, input_row(n / 2, n % 2));
#pragma unroll
    for (int m = 0; m < 8; ++m) {
        const Eight weights = load(tile.weights, weight_row(m / 2, m % 2 * 2));
#pragma unroll
        for (int n = 0; n < 8; ++n) {
            float& sum = sums[m / 2][n / 2][m % 2 * 2 + n % 2];
            sum = add_products(sum, weights, inputs[n]);
        }
    }
}

}  // namespace qwenrt::cuda
