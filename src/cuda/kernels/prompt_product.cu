// Products of prompt rows. A block unpacks weights into shared memory, as int8 or float32, and multiplies them there
// while its loads for the next step are in flight.
#include <array>
#include <utility>

#include "core/base/numbers.h"
#include "cuda/kernels/prompt_tile.cuh"
#include "cuda/kernels/tile_places.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

constexpr int threads = 256;

// One piece of a weight row, on its way from global to shared memory: a group, or eight floats.
template <TensorType type>
class PlanePiece {
public:
    using Matrix = PackedMatrix;

    __device__ __forceinline__ void fetch(const PackedMatrix& weights, unsigned row, int row_pieces, int piece) {
        if constexpr (Format<type>::quantized) {
            raw_ = load_group<type>(weights, row * row_pieces + piece);
        } else {
            raw_ = load_raw_eight<type>(weights.planes[plane::codes].data, row * row_pieces + piece);
        }
    }

    __device__ __forceinline__ Codes codes() const { return unpack_codes<type>(raw_); }
    __device__ __forceinline__ float2 scales(int group) const { return product_scales<type>(raw_, group); }
    __device__ __forceinline__ Eight floats() const { return unpack_eight<type>(raw_); }

private:
    std::conditional_t<Format<type>::quantized, RawGroup, RawEight> raw_;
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

    __device__ __forceinline__ std::uint32_t numbers() const { return TileGroup<type>::byte_pair(raw_, quarter_); }

    RawGroup raw_;
    int quarter_;
};

// A piece of a weight row, and the same of an input row.
template <TensorType type, class Weights>
class Pieces {
    static constexpr bool quantized = Format<type>::quantized;

public:
    static constexpr int columns = quantized ? group_size : 8;

    __device__ __forceinline__ void fetch(const typename Weights::Matrix& weights, unsigned output,
                                          const RoundedRows& input, unsigned row, int row_pieces, int piece) {
        weights_.fetch(weights, output, row_pieces, piece);
        const unsigned index = row * row_pieces + piece;
        constexpr int loads = quantized ? 2 : Format<type>::bits / 16;
        inputs_.first = element<uint4>(input.values, loads * index);
        inputs_.second = element<uint4>(input.values, loads * index + loads - 1);
        if constexpr (quantized) {
            scales_ = element<float2>(input.values + static_cast<std::size_t>(input.rows) * input.columns, index);
        }
    }

    __device__ __forceinline__ void stash(Tile& tile, int row, int piece, int group) const {
        uint4* weights = &tile.weights.values[row][2 * piece];
        uint4* inputs = &tile.inputs.values[row][2 * piece];
        if constexpr (quantized) {
            const Codes codes = weights_.codes();
            weights[0] = make_uint4(codes.words[0], codes.words[1], codes.words[2], codes.words[3]);
            weights[1] = make_uint4(codes.words[4], codes.words[5], codes.words[6], codes.words[7]);
            inputs[0] = inputs_.first;
            inputs[1] = inputs_.second;
            tile.weights.scales[piece][row] = weights_.scales(group);
            tile.inputs.scales[piece][row] = scales_;
        } else {
            store_eight(weights, weights_.floats());
            store_eight(inputs, unpack_eight<type>(inputs_));
        }
    }

private:
    Weights weights_;
    RawEight inputs_;
    float2 scales_;
};

// The blocks that share weights are neighbours, so that they find them in L2.
__device__ __forceinline__ int block_row() { return static_cast<int>(blockIdx.x) * tile_rows; }
__device__ __forceinline__ int block_output() { return static_cast<int>(blockIdx.y) * tile_rows; }

// Reads all that a row needs before it writes, so that the loads overlap.
__device__ __forceinline__ void write_sums(const TileSums& sums, const RoundedRows& input, int outputs,
                                           const Destination& out) {
    const auto output = [](int m) { return block_output() + weight_row(m / 2, m % 2 * 2); };
    float bias[8];
#pragma unroll
    for (int m = 0; m < 8; ++m) bias[m] = output(m) < outputs ? bias_at(out, output(m)) : 0;
#pragma unroll
    for (int n = 0; n < 8; ++n) {
        const int row = block_row() + input_row(n / 2, n % 2);
        if (row >= input.rows) break;
        const float factor = input.factors[row];
        float previous[8];
#pragma unroll
        for (int m = 0; m < 8; ++m) {
            previous[m] = output(m) < outputs ? previous_output(out, row, output(m)) : 0;
        }
#pragma unroll
        for (int m = 0; m < 8; ++m) {
            const float product = sums[m / 2][n / 2][m % 2 * 2 + n % 2] * factor + bias[m];
            if (output(m) < outputs) {
                output_at(out, row, output(m)) = combine(out.combine, previous[m], product);
            }
        }
    }
}

template <TensorType type, Tier tier, class Weights>
__device__ __forceinline__ void multiply_tile(const RoundedRows& input, const typename Weights::Matrix& weights,
                                              const Destination& out) {
    const int outputs = weights.rows;
    constexpr int rows_at_once = threads / tile_pieces;
    constexpr int rounds = tile_rows / rows_at_once;
    const int row_pieces = input.columns / Pieces<type, Weights>::columns;
    const int own_row = thread_index() / tile_pieces;
    const int own_piece = thread_index() % tile_pieces;

    // Beyond the edges of a matrix, its last row or piece is read again and never used.
    Pieces<type, Weights> pieces[rounds];
    const auto fetch = [&](int first_piece) {
        const int piece = min(first_piece + own_piece, row_pieces - 1);
#pragma unroll
        for (int round = 0; round < rounds; ++round) {
            const unsigned output = min(block_output() + own_row + round * rows_at_once, outputs - 1);
            const unsigned row = min(block_row() + own_row + round * rows_at_once, input.rows - 1);
            pieces[round].fetch(weights, output, input, row, row_pieces, piece);
        }
    };

    Tile& tile = element<Tile>(shared_memory());
    const bool has_work = block_row() + first_input_row() < input.rows && block_output() + first_weight_row() < outputs;
    TileSums sums = {};
    fetch(0);
    for (int first = 0; first < row_pieces; first += tile_pieces) {
#pragma unroll
        for (int round = 0; round < rounds; ++round) {
            pieces[round].stash(tile, own_row + round * rows_at_once, own_piece, first + own_piece);
        }
        __syncthreads();
        if (first + tile_pieces < row_pieces) fetch(first + tile_pieces);
        const int count = has_work ? min(tile_pieces, row_pieces - first) : 0;
#pragma unroll 1
        for (int piece = 0; piece < count; ++piece) {
            if constexpr (Format<type>::quantized) {
                multiply_group<type, tier>(tile, piece, sums);
            } else {
                multiply_eight(tile, piece, sums);
            }
        }
        __syncthreads();
    }
    write_sums(sums, input, outputs, out);
}

template <TensorType type, Tier tier, class Weights>
__global__ void __launch_bounds__(threads, 1)
    prompt_product(const RoundedRows input, const typename Weights::Matrix weights, const Destination out) {
    await_previous_kernel();
    if constexpr (is_compiled<tier>) multiply_tile<type, tier, Weights>(input, weights, out);
}

// Float types have one kernel for all tiers.
template <Tier tier, TensorType type>
constexpr auto plane_kernel =
    prompt_product<plane_type(type), Format<type>::quantized ? tier : Tier::dp4a, PlanePiece<plane_type(type)>>;

template <Tier tier, std::size_t... types>
auto kernel_for(TensorType type, std::index_sequence<types...> /*all*/) {
    return std::array{plane_kernel<tier, TensorType(types)>...}[static_cast<std::size_t>(type)];
}

// Float types have none.
template <TensorType type, TensorType tiled = Format<type>::quantized ? tile_type(type) : TensorType::q8_0>
constexpr auto tile_kernel = prompt_product<tiled, Tier::ampere, TilePiece<tiled>>;

template <std::size_t... types>
auto tile_kernel_for(TensorType type, std::index_sequence<types...> /*all*/) {
    return std::array{tile_kernel<TensorType(types)>...}[static_cast<std::size_t>(type)];
}

constexpr auto all_types = std::make_index_sequence<tensor_types.size()>{};

Grid grid_for(const RoundedRows& input, int outputs) {
    return {dim3(ceil_div(input.rows, tile_rows), ceil_div(outputs, tile_rows)), threads, sizeof(Tile)};
}

}  // namespace

void launch_prompt_product(const Queue& queue, const RoundedRows& input, const ProductPart& part) {
    const Tier tier = queue.hardware.tier;
    const auto kernel = tier == Tier::dp4a     ? kernel_for<Tier::dp4a>(part.weights.type, all_types)
                        : tier == Tier::turing ? kernel_for<Tier::turing>(part.weights.type, all_types)
                                               : kernel_for<Tier::ampere>(part.weights.type, all_types);
    launch(queue, kernel, grid_for(input, part.weights.rows), input, part.weights, part.out);
}

void launch_prompt_product(const Queue& queue, const RoundedRows& input, const TiledMatrix& weights, bool second,
                           const Destination& out) {
    launch(queue, tile_kernel_for(weights.type, all_types), grid_for(input, weights.rows), input,
           TileRows{weights, second ? weights.rows : 0, weights.rows}, out);
}

}  // namespace qwenrt::cuda
