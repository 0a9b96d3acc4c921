// Products of prompt rows. A block unpacks weights into shared memory, as int8 or float32, and multiplies them there
// while its loads for the next step are in flight.
#include <array>
#include <utility>

#include "core/base/numbers.h"
#include "cuda/kernels/tile.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

constexpr int threads = 256;

// One piece of a weight row and of an input row, on their way from global to shared memory.
template <TensorType type, bool quantized = Format<type>::quantized>
class Pieces {
public:
    static constexpr int columns = group_size;

    __device__ __forceinline__ void fetch(const PackedMatrix& weights, unsigned weight_index, const RoundedRows& input,
                                          unsigned input_index) {
        weights_ = load_group<type>(weights, weight_index);
        codes_[0] = element<uint4>(input.values, 2 * input_index);
        codes_[1] = element<uint4>(input.values, 2 * input_index + 1);
        scales_ = element<float2>(input.values + static_cast<std::size_t>(input.rows) * input.columns, input_index);
    }

    __device__ __forceinline__ void stash(Tile& tile, int row, int piece, int group) const {
        const Codes codes = unpack_codes<type>(weights_);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const std::uint32_t* words = &codes.words[4 * half];
            tile.weights.values[row][2 * piece + half] = make_uint4(words[0], words[1], words[2], words[3]);
            tile.inputs.values[row][2 * piece + half] = codes_[half];
        }
        tile.weights.scales[piece][row] = product_scales<type>(weights_, group);
        tile.inputs.scales[piece][row] = scales_;
    }

private:
    RawGroup weights_;
    uint4 codes_[2];
    float2 scales_;
};

template <TensorType type>
class Pieces<type, false> {
public:
    static constexpr int columns = 8;

    __device__ __forceinline__ void fetch(const PackedMatrix& weights, unsigned weight_index, const RoundedRows& input,
                                          unsigned input_index) {
        weights_ = load_raw_eight<type>(weights.planes[plane::codes].data, weight_index);
        constexpr int loads = Format<type>::bits / 16;
        inputs_.first = element<uint4>(input.values, loads * input_index);
        inputs_.second = element<uint4>(input.values, loads * input_index + loads - 1);
    }

    __device__ __forceinline__ void stash(Tile& tile, int row, int piece, int /*group*/) const {
        store_eight(&tile.weights.values[row][2 * piece], unpack_eight<type>(weights_));
        store_eight(&tile.inputs.values[row][2 * piece], unpack_eight<type>(inputs_));
    }

private:
    RawEight weights_;
    RawEight inputs_;
};

// The blocks that share weights are neighbours, so that they find them in L2.
__device__ __forceinline__ int block_row() { return static_cast<int>(blockIdx.x) * tile_rows; }
__device__ __forceinline__ int block_output() { return static_cast<int>(blockIdx.y) * tile_rows; }

// Reads all that a row needs before it writes, so that the loads overlap.
__device__ __forceinline__ void write_sums(const TileSums& sums, const RoundedRows& input, const ProductPart& part) {
    const auto output = [](int m) { return block_output() + weight_row(m / 2, m % 2 * 2); };
    float bias[8];
#pragma unroll
    for (int m = 0; m < 8; ++m) bias[m] = output(m) < part.weights.rows ? bias_at(part.out, output(m)) : 0;
#pragma unroll
    for (int n = 0; n < 8; ++n) {
        const int row = block_row() + input_row(n / 2, n % 2);
        if (row >= input.rows) break;
        const float factor = input.factors[row];
        float previous[8];
#pragma unroll
        for (int m = 0; m < 8; ++m) {
            previous[m] = output(m) < part.weights.rows ? previous_output(part.out, row, output(m)) : 0;
        }
#pragma unroll
        for (int m = 0; m < 8; ++m) {
            const float product = sums[m / 2][n / 2][m % 2 * 2 + n % 2] * factor + bias[m];
            if (output(m) < part.weights.rows) {
                output_at(part.out, row, output(m)) = combine(part.out.combine, previous[m], product);
            }
        }
    }
}

template <TensorType type, Tier tier>
__device__ __forceinline__ void multiply_tile(const RoundedRows& input, const ProductPart& part) {
    constexpr int rows_at_once = threads / tile_pieces;
    constexpr int rounds = tile_rows / rows_at_once;
    const int row_pieces = input.columns / Pieces<type>::columns;
    const int own_row = thread_index() / tile_pieces;
    const int own_piece = thread_index() % tile_pieces;

    // Beyond the edges of a matrix, its last row or piece is read again and never used.
    Pieces<type> pieces[rounds];
    const auto fetch = [&](int first_piece) {
        const int piece = min(first_piece + own_piece, row_pieces - 1);
#pragma unroll
        for (int round = 0; round < rounds; ++round) {
            const unsigned output = min(block_output() + own_row + round * rows_at_once, part.weights.rows - 1);
            const unsigned row = min(block_row() + own_row + round * rows_at_once, input.rows - 1);
            pieces[round].fetch(part.weights, output * row_pieces + piece, input, row * row_pieces + piece);
        }
    };

    Tile& tile = element<Tile>(shared_memory());
    const bool has_work =
        block_row() + first_input_row() < input.rows && block_output() + first_weight_row() < part.weights.rows;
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
    write_sums(sums, input, part);
}

template <TensorType type, Tier tier>
__global__ void __launch_bounds__(threads, 1) prompt_product(const RoundedRows input, const ProductPart part) {
    await_previous_kernel();
    if constexpr (is_compiled<tier>) multiply_tile<type, tier>(input, part);
}

// Float types have one kernel for all tiers.
template <Tier tier, std::size_t... types>
auto kernel_for(TensorType type, std::index_sequence<types...> /*all*/) {
    const std::array kernels{&prompt_product<Format<TensorType(types)>::kernel_type,
                                             (Format<TensorType(types)>::quantized ? tier : Tier::dp4a)>...};
    return kernels[static_cast<std::size_t>(type)];
}

}  // namespace

void launch_prompt_product(const Queue& queue, const RoundedRows& input, const ProductPart& part) {
    constexpr auto types = std::make_index_sequence<tensor_types.size()>{};
    const std::array by_tier{kernel_for<Tier::dp4a>(part.weights.type, types),
                             kernel_for<Tier::turing>(part.weights.type, types),
                             kernel_for<Tier::ampere>(part.weights.type, types)};
    const dim3 blocks(ceil_div(input.rows, tile_rows), ceil_div(part.weights.rows, tile_rows));
    launch(queue, by_tier[static_cast<std::size_t>(queue.hardware.tier)], {blocks, threads, sizeof(Tile)}, input, part);
}

}  // namespace qwenrt::cuda
