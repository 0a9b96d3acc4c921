#include "cuda/tiled_matrix.h"

#include <algorithm>
#include <limits>

namespace qwenrt::cuda {
namespace {

constexpr int slot_bytes = max_tile_tokens * slot_token_floats * sizeof(float);
// With more, two blocks of eight tokens would not fit an H100's multiprocessor.
constexpr int max_slots = 36;

int count_strips(std::span<const TiledMatrix> matrices) {
    int strips = 0;
    for (const TiledMatrix& matrix : matrices) strips += matrix.strips();
    return strips;
}

// Whichever form leaves the busiest multiprocessor fewer tiles.
void choose_form(const Hardware& hardware, std::span<TiledMatrix> matrices) {
    const auto may_widen = [](const TiledMatrix& matrix) {
        return matrix.form == TileForm::tall && matrix.columns % (2 * tile_columns) == 0 &&
               tile_shared_bytes(matrix.type) == 0;
    };
    const int strips = count_strips(matrices);
    const int tall_tiles = 2 * ceil_div(strips, hardware.multiprocessors);
    const int wide_tiles = ceil_div(2 * strips, hardware.multiprocessors);
    if (wide_tiles >= tall_tiles || tall_tiles > 4 || !std::ranges::all_of(matrices, may_widen)) return;
    for (TiledMatrix& matrix : matrices) matrix.form = TileForm::wide;
}

// Whichever strips to a block and splits to a strip leave the busiest warp fewest tiles, where a launch has so many
// `copies` of the matrices. With `keeps_splits`, only the strips.
void choose_splits(const Hardware& hardware, std::span<TiledMatrix> matrices, int copies = 1,
                   bool keeps_splits = false) {
    const auto [warps, ring_bytes] = tile_block(hardware, matrices, max_tile_splits);
    const int slots =
        std::min(max_slots, (hardware.shared_bytes - tile_header_bytes - warps * ring_bytes) / slot_bytes);
    const int strip_tiles = matrices.front().strip_tiles();
    const int least_splits = keeps_splits ? matrices.front().splits : 1;
    const int most_splits = keeps_splits ? least_splits
                                         : std::clamp(max_product_splits / count_strips(matrices), 1,
                                                      std::min(strip_tiles, max_tile_splits));
    int least = std::numeric_limits<int>::max();
    for (int strips = 1; strips <= max_tile_warps; ++strips) {
        int blocks = 0;
        for (const TiledMatrix& matrix : matrices) blocks += copies * ceil_div(matrix.strips(), strips);
        for (int splits = least_splits; splits <= std::min(most_splits, slots / strips); ++splits) {
            // A block's start and end cost about as much as two tiles.
            const int warp_tiles = ceil_div(strips * splits, warps) * ceil_div(strip_tiles, splits) + 2;
            const int cost = ceil_div(blocks, hardware.multiprocessors) * warp_tiles;
            if (cost >= least) continue;
            least = cost;
            for (TiledMatrix& matrix : matrices) {
                matrix.splits = splits;
                matrix.block_strips = strips;
            }
        }
    }
}

}  // namespace

std::size_t TiledMatrix::bytes() const {
    if (!traits(type).quantized()) return MatrixShape{type, rows, columns}.bytes() * (form == TileForm::gated ? 2 : 1);
    return static_cast<std::size_t>(tiles()) * (tile_bytes(type) - tile_shared_bytes(type) / 2);
}

TileBlock tile_block(const Hardware& hardware, std::span<const TiledMatrix> matrices, int slots) {
    int warps = max_tile_warps;
    int ring_bytes = 0;
    for (const TiledMatrix& matrix : matrices) {
        warps = std::min(warps, tile_warps(traits(matrix.type).quantized()));
        ring_bytes = std::max(ring_bytes, ring_stages(matrix.type) * tile_bytes(matrix.type));
    }
    const int room = hardware.shared_bytes - tile_header_bytes - slots * slot_bytes;
    return {std::min(warps, room / ring_bytes), ring_bytes};
}

void shape_tiles(const Hardware& hardware, std::span<TiledMatrix> matrices) {
    choose_form(hardware, matrices);
    choose_splits(hardware, matrices);
}

TiledMatrix split_for_groups(const Hardware& hardware, const TiledMatrix& stack, const ExpertGroups& groups) {
    TiledMatrix expert = stack;
    expert.rows = groups.expert_rows;
    choose_splits(hardware, {&expert, 1}, groups.row_slots);
    choose_splits(hardware, {&expert, 1}, groups.count, /*keeps_splits=*/true);
    expert.rows = stack.rows;
    return expert;
}

}  // namespace qwenrt::cuda
