// A Linear's matrices in the layout of a GPU's tier.
#pragma once

#include <span>
#include <vector>

#include "core/backend/backend.h"
#include "core/tensor/strips.h"
#include "cuda/queue.h"
#include "cuda/tiled_matrix.h"

namespace qwenrt::cuda {

// F32 weights keep their precision, and so their kernels, as does whatever shares their product.
bool uses_tiles(Tier tier, std::span<const MatrixShape> parts);

// Where all parts are 16-bit, the two lists describe the same bytes. Otherwise one is empty.
struct Matrices {
    std::vector<PackedMatrix> planes;  // neighbours of one type are joined, except a gate and what it gates
    std::vector<TiledMatrix> tiles;    // one for each part, or one for a gated pair of one type
};

// `memory` has each part's matrix_bytes().
Matrices lay_out(const Hardware& hardware, std::span<const MatrixShape> parts, Epilogue epilogue, std::byte* memory);

// `strips` are on the GPU: each part's rows from `first_row` on, which is a multiple of repack_rows. One may have none.
void repack(const Queue& queue, std::span<const MatrixShape> parts, std::span<const StripMatrix> strips, int first_row,
            const Matrices& target);

}  // namespace qwenrt::cuda
