// Products of prompt rows. A block unpacks weights into shared memory, as int8 or float32, and multiplies them there
// while its loads for the next step are in flight.
#include <array>
#include <utility>

#include "core/base/numbers.h"
#include "cuda/kernels/prompt_pieces.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

constexpr int threads = 256;

static_assert(tile_rows == prompt_group_slots);

// A block's share. The blocks that share weights are neighbours, so that they find them in L2.
struct Share {
    __device__ Share(const ExpertGroups& groups, int rows, int weight_rows)
        : first_output(static_cast<int>(blockIdx.y) * tile_rows),
          outputs(groups.list != nullptr ? groups.expert_rows : weight_rows) {
        const ExpertGroup group = group_at(groups, blockIdx.x, rows);
        first_row = groups.list != nullptr ? group.first_slot : static_cast<int>(blockIdx.x) * tile_rows;
        end_row = group.first_slot + group.slots;
        expert_row = group.expert * outputs;
    }

    int first_output;
    int outputs;  // of all blocks
    int first_row;
    int end_row;
    int expert_row;  // the weight row of output 0
};

// Reads all that a row needs before it writes, so that the loads overlap.
__device__ __forceinline__ void write_sums(const TileSums& sums, const RoundedRows& input, const Share& share,
                                           const Destination& out) {
    const int outputs = share.outputs;
    const auto output = [&](int m) { return share.first_output + weight_row(m / 2, m % 2 * 2); };
    float bias[8];
#pragma unroll
    for (int m = 0; m < 8; ++m) bias[m] = output(m) < outputs ? bias_at(out, output(m)) : 0;
#pragma unroll
    for (int n = 0; n < 8; ++n) {
        const int row = share.first_row + input_row(n / 2, n % 2);
        if (row >= share.end_row) break;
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
                                              const Share& share, const Destination& out) {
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
            const unsigned output = min(share.first_output + own_row + round * rows_at_once, share.outputs - 1);
            const unsigned row = min(share.first_row + own_row + round * rows_at_once, share.end_row - 1);
            pieces[round].fetch(weights, share.expert_row + output, input, row, row_pieces, piece);
        }
    };

    Tile& tile = element<Tile>(shared_memory());
    const bool has_work =
        share.first_row + first_input_row() < share.end_row && share.first_output + first_weight_row() < share.outputs;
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
            if constexpr (Format<type>::has_integers) {
                multiply_group<type, tier>(tile, piece, sums);
            } else {
                multiply_eight(tile, piece, sums);
            }
        }
        __syncthreads();
    }
    write_sums(sums, input, share, out);
}

template <TensorType type, Tier tier, class Weights>
__global__ void __launch_bounds__(threads, 1)
    prompt_product(const RoundedRows input, const typename Weights::Matrix weights, const Destination out,
                   const ExpertGroups groups) {
    await_previous_kernel();
    if constexpr (is_compiled<tier>) {
        const Share share(groups, input.rows, weights.rows);
        if (share.first_row < share.end_row) multiply_tile<type, tier, Weights>(input, weights, share, out);
    }
}

// Float types have one kernel for all tiers.
template <Tier tier, TensorType type>
constexpr auto plane_kernel =
    prompt_product<plane_type(type), Format<type>::has_integers ? tier : Tier::dp4a, PlanePiece<plane_type(type)>>;

template <Tier tier, std::size_t... types>
auto kernel_for(TensorType type, std::index_sequence<types...> /*all*/) {
    return std::array{plane_kernel<tier, TensorType(types)>...}[static_cast<std::size_t>(type)];
}

// Float types, and those without tiles, have none.
template <TensorType type,
          TensorType tiled = Format<tile_type(type)>::has_integers ? tile_type(type) : TensorType::q8_0>
constexpr auto tile_kernel = prompt_product<tiled, Tier::ampere, TilePiece<tiled>>;

template <std::size_t... types>
auto tile_kernel_for(TensorType type, std::index_sequence<types...> /*all*/) {
    return std::array{tile_kernel<TensorType(types)>...}[static_cast<std::size_t>(type)];
}

constexpr auto all_types = std::make_index_sequence<tensor_types.size()>{};

Grid grid_for(int row_blocks, int outputs) {
    return {dim3(row_blocks, ceil_div(outputs, tile_rows)), threads, sizeof(Tile)};
}

}  // namespace

void launch_prompt_product(const Queue& queue, const RoundedRows& input, const ProductPart& part,
                           const ExpertGroups& groups) {
    const Tier tier = queue.hardware.tier;
    const auto kernel = tier == Tier::dp4a     ? kernel_for<Tier::dp4a>(part.weights.type, all_types)
                        : tier == Tier::turing ? kernel_for<Tier::turing>(part.weights.type, all_types)
                                               : kernel_for<Tier::ampere>(part.weights.type, all_types);
    const Grid grid = groups.list != nullptr ? grid_for(groups.count, groups.expert_rows)
                                             : grid_for(ceil_div(input.rows, tile_rows), part.weights.rows);
    launch(queue, kernel, grid, input, part.weights, part.out, groups);
}

void launch_prompt_product(const Queue& queue, const RoundedRows& input, const TiledMatrix& weights, bool second,
                           const Destination& out) {
    launch(queue, tile_kernel_for(weights.type, all_types), grid_for(ceil_div(input.rows, tile_rows), weights.rows),
           input, TileRows{weights, second ? weights.rows : 0, weights.rows}, out, ExpertGroups{});
}

}  // namespace qwenrt::cuda
