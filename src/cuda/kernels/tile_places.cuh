// Between a TiledMatrix's rows and groups, and its tiles, quarters and lanes. A gated pair's second matrix has the rows
// after the first's.
#pragma once

#include "cuda/kernels/tiles.cuh"

namespace qwenrt::cuda {

__device__ __forceinline__ int quarter_row(const TiledMatrix& matrix, int strip, int quarter) {
    const int second_half = matrix.form == TileForm::tall ? 16 : matrix.form == TileForm::gated ? matrix.rows : 0;
    return strip * matrix.strip_height() + quarter / 2 * second_half + quarter % 2 * 8;
}

__device__ __forceinline__ int all_rows(const TiledMatrix& matrix) {
    return matrix.form == TileForm::gated ? 2 * matrix.rows : matrix.rows;
}

struct GroupPlace {
    int row;
    int group;
    bool exists;  // or else it is padding
};

__device__ __forceinline__ GroupPlace group_place(const TiledMatrix& matrix, int tile, int quarter, int lane) {
    const int strip = (tile * tile_groups + lane % 4) / matrix.pitch();
    const int along = tile * tile_groups + lane % 4 - strip * matrix.pitch();
    const int row = quarter_row(matrix, strip, quarter) + lane / 4;
    const int group = matrix.form == TileForm::wide ? (along / 4 * 2 + quarter / 2) * 4 + along % 4 : along;
    return {row, group, strip < matrix.strips() && row < all_rows(matrix) && group < matrix.groups()};
}

struct LanePlace {
    unsigned tile;
    int quarter;
    int lane;
};

__device__ __forceinline__ LanePlace lane_place(const TiledMatrix& matrix, unsigned row, unsigned group) {
    const bool wide = matrix.form == TileForm::wide;
    const bool second = matrix.form == TileForm::gated && static_cast<int>(row) >= matrix.rows;
    if (second) row -= matrix.rows;
    const bool tall = matrix.form == TileForm::tall;
    const unsigned half = tall ? row / 16 % 2 : wide ? group / 4 % 2 : second ? 1 : 0;
    const unsigned along = (row >> (tall ? 5 : 4)) * matrix.pitch() + (wide ? group / 8 * 4 + group % 4 : group);
    return {along / tile_groups, static_cast<int>(2 * half + row / 8 % 2),
            static_cast<int>(row % 8 * 4 + along % tile_groups)};
}

template <TensorType type>
__device__ __forceinline__ RawGroup load_tile_group(const TiledMatrix& matrix, const LanePlace& place) {
    return load_tile_group<type, false>(matrix.data + TileLayout<type>::offset(place.tile), place.tile, place.quarter,
                                        place.lane);
}

}  // namespace qwenrt::cuda
