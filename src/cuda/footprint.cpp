#include <algorithm>

#include "core/backend/buffer_sizes.h"
#include "core/base/numbers.h"
#include "cuda/cuda_backend.h"
#include "cuda/scratch.h"
#include "cuda/step_tables.h"

namespace qwenrt::cuda {

ScratchSizes::ScratchSizes(const DeviceShape& shape) {
    const std::size_t rows = shape.max_rows;
    const std::size_t outputs = shape.max_outputs;
    const int widest = std::max({shape.width, shape.qkv_width(), shape.feed_forward});
    for (const Buffer buffer : all_buffers) buffers += buffer_bytes(shape, buffer);

    // At worst each row is a segment of its own, and all of them share every page.
    const std::size_t row_tiles = ceil_div(shape.heads / shape.kv_heads, decode_tile_queries);
    step_tables = rows * (sizeof(RowEntry) + row_tiles * sizeof(QueryTile) + shape.pages * sizeof(Page));
    frequencies = shape.head_size / 2 * sizeof(float);
    partial_heads = std::min<std::size_t>(rows, split_rows) * shape.heads * max_splits * (shape.head_size + 2) * 4;

    // Two bytes for each value: float32 rows take two passes.
    activations = round_up<std::size_t>(rows, 2) * widest * 2;
    row_factors = rows * sizeof(float);
    cublas_products = rows * std::min(std::max(widest, shape.vocabulary_rows), cublas_outputs) * sizeof(float);
    // cuBLAS needs 16 KiB, and has no use for more than 32 MiB.
    cublas_workspace = std::clamp<std::size_t>(round_up(cublas_products, matrix_alignment), 16 << 10, 32 << 20);

    candidate_queries = outputs * query_words(shape.vocabulary_rows) * sizeof(std::uint32_t);
    candidate_keys = outputs * ceil_div(shape.vocabulary_rows, sort_size) * max_candidates * 8;
}

std::size_t ScratchSizes::total() const {
    return buffers + step_tables + frequencies + partial_heads + activations + row_factors + cublas_products +
           cublas_workspace + candidate_queries + 2 * candidate_keys;
}

Footprint footprint() {
    return {
        .weight_bytes = [](const MatrixShape& matrix) -> std::uint64_t {
            return round_up(matrix.bytes(), matrix_alignment);
        },
        .scratch_bytes = [](const DeviceShape& stage) -> std::uint64_t { return ScratchSizes(stage).total(); },
    };
}

}  // namespace qwenrt::cuda
