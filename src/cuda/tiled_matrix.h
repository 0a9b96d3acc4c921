// Where weights lie on the bf16 tier. kernels/tiles.cuh has what each type puts within a tile.
//
// A tile is four quarters of 8 rows x 128 columns. Lane 4g + t of a warp has group t of row g of each. Tiles lie along
// a strip of rows, and strips follow one another. Where the width is no multiple of 128, a strip starts in the tile in
// which the one before it ends.
//
// 16-bit matrices stay row-major, as cuBLAS wants them, and a tile of one is gathered from its rows.
#pragma once

#include <cstddef>
#include <span>

#include "core/base/numbers.h"
#include "cuda/expert_groups.h"
#include "cuda/hardware.h"
#include "cuda/packed_matrix.h"

namespace qwenrt::cuda {

inline constexpr int tile_groups = 4;
inline constexpr int tile_columns = tile_groups * group_size;
inline constexpr int tile_outputs = 32;  // the sums that a tile gives a token

enum class TileForm {
    tall,   // 32 rows x 128 columns
    wide,   // 16 rows x 256 columns, for matrices with too few rows to occupy the GPU
    gated,  // 16 rows x 128 columns of the gate, and the same of the matrix that it gates
};

// The others stay in planes on every tier.
constexpr bool has_tiles(TensorType type) {
    return type != TensorType::f32 && type != TensorType::mxfp4 && !traits(type).has_grid();
}

// Types that differ only in how files store their scales share their tiles. F32 stands for all that have none.
constexpr TensorType tile_type(TensorType type) {
    return !has_tiles(type) ? TensorType::f32 : type == TensorType::u4_g32 ? TensorType::q4_1 : type;
}

constexpr int tile_code_bytes(TensorType type) { return tile_outputs * tile_columns / 8 * traits(type).bits; }

// Q2_K's two tiles of a block have its scales between them. Repeated in each, they would add 5%.
constexpr int tile_shared_bytes(TensorType type) { return type == TensorType::q2_k ? 128 : 0; }

// What a warp copies for one tile.
constexpr int tile_bytes(TensorType type) {
    const TypeTraits& of = traits(type);
    const int block_scales = tile_outputs * (of.block < tile_columns ? tile_groups : 1) * (of.has_minimum ? 4 : 2);
    // A lane's share is whole 16-bit words.
    const int numbers = tile_groups * (group_size / of.group) * (of.has_minimum ? 2 : 1);
    const int group_scales = tile_outputs * round_up(numbers * of.group_bits, 16) / 8;
    return tile_code_bytes(type) + (of.quantized() ? block_scales + group_scales : 0);
}

// A strip's sum is that of its splits, in order. Every kernel keeps to them, so no bit depends on the number of tokens.
inline constexpr int max_tile_splits = 12;
// Of all strips of a product together, unless it has more strips than this. It bounds the scratch for their sums.
inline constexpr int max_product_splits = 6144;

struct TiledMatrix {
    TensorType type = TensorType::bf16;
    TileForm form = TileForm::tall;
    int rows = 0;  // of each of a gated pair
    int columns = 0;
    int splits = 1;
    int block_strips = 1;  // the most that a block of the decode kernel takes
    std::byte* data = nullptr;

    [[nodiscard]] constexpr int groups() const { return columns / group_size; }
    [[nodiscard]] constexpr int strip_height() const { return form == TileForm::tall ? 32 : 16; }
    [[nodiscard]] constexpr int strips() const { return form == TileForm::tall ? (rows + 31) >> 5 : (rows + 15) >> 4; }
    // Groups from the start of a strip to that of the next. With three left over, some strips would span a tile more.
    [[nodiscard]] constexpr int pitch() const {
        return form == TileForm::wide ? groups() / 2 : groups() + (groups() % tile_groups == 3 ? 1 : 0);
    }
    [[nodiscard]] constexpr int strip_tiles() const { return ceil_div(pitch(), tile_groups); }
    [[nodiscard]] constexpr int tiles() const { return ceil_div(strips() * pitch(), tile_groups); }
    // The first tile of a split, within its strip.
    [[nodiscard]] constexpr int split_start(int split) const { return strip_tiles() * split / splits; }

    [[nodiscard]] std::size_t bytes() const;
};

// The decode kernel takes up to this many tokens, and the batch kernel any number.
inline constexpr int max_tile_tokens = 16;

// The decode kernel's shared memory is a header, a ring for each warp, and a slot of sums for each split of each strip.
inline constexpr int max_tile_warps = 12;
inline constexpr int tile_header_bytes = 256;
inline constexpr int slot_token_floats = tile_outputs + 4;  // the padding spreads a warp's stores over all banks
// A 16-bit tile is so large that fewer warps, with one each, keep enough bytes on their way.
constexpr int tile_warps(bool quantized) { return quantized ? max_tile_warps : 8; }
constexpr int ring_stages(TensorType type) { return traits(type).quantized() ? 2 : 1; }

struct TileBlock {
    int warps;
    int ring_bytes;
};
// With as many warps as there is room for.
TileBlock tile_block(const Hardware& hardware, std::span<const TiledMatrix> matrices, int slots);

// Sets the forms and splits of a product's matrices, which are tall or gated so far.
void shape_tiles(const Hardware& hardware, std::span<TiledMatrix> matrices);
// For the decode kernel. The splits are those that suit a lone row, however many there are.
TiledMatrix split_for_groups(const Hardware& hardware, const TiledMatrix& stack, const ExpertGroups& groups);

}  // namespace qwenrt::cuda
