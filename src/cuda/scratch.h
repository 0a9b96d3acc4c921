// The sizes of an executor's allocations, which the footprint and the executor both take from here.
#pragma once

#include <cstddef>

#include "core/backend/backend.h"
#include "core/base/numbers.h"

namespace qwenrt::cuda {

inline constexpr std::size_t matrix_alignment = 256;

// Decode attention runs this many rows at a time, and cuts each row's keys into at most this many splits.
inline constexpr int split_rows = 16;
inline constexpr int max_splits = 64;
// Queries in a QueryTile of a decode row. Tiles of prompt rows are larger.
inline constexpr int decode_tile_queries = 8;

// One call of cuBLAS computes at most this many outputs of each row.
inline constexpr int cublas_outputs = 8192;

// One block sorts this many logits in the search for candidates.
inline constexpr int sort_size = 2048;

// An output's query is 32-bit words: real_tokens, the bits of repeat_penalty, then two bits for each token.
inline constexpr int query_header_words = 2;
constexpr int query_words(int vocabulary) { return query_header_words + ceil_div(vocabulary, 16); }

// In bytes.
struct ScratchSizes {
    explicit ScratchSizes(const DeviceShape& shape);
    [[nodiscard]] std::size_t total() const;

    std::size_t buffers = 0;  // all together
    std::size_t step_tables;
    std::size_t frequencies;
    std::size_t partial_heads;  // decode attention's result for each split
    std::size_t activations;    // prompt rows, rounded for a product
    std::size_t row_factors;
    std::size_t cublas_products;
    std::size_t cublas_workspace;
    std::size_t candidate_queries;
    std::size_t candidate_keys;  // one of two
};

}  // namespace qwenrt::cuda
