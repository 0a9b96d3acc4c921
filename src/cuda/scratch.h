// The sizes of an executor's allocations, which the footprint and the executor both take from here.
#pragma once

#include <cstddef>
#include <span>

#include "core/backend/backend.h"
#include "core/base/numbers.h"
#include "cuda/hardware.h"

namespace qwenrt::cuda {

inline constexpr std::size_t matrix_alignment = 256;

// Decode attention runs this many rows at a time, and cuts each row's keys into at most this many splits.
inline constexpr int split_rows = 16;
inline constexpr int max_splits = 64;
// On tensor cores it runs this many.
inline constexpr int fused_rows = 64;
// Queries in a QueryTile of a decode row. Tiles of prompt rows are larger.
inline constexpr int decode_tile_queries = 8;

// One call of cuBLAS computes at most this many outputs of each row.
inline constexpr int cublas_outputs = 8192;

// On the bf16 tier, longer prompts leave the batch kernel for cuBLAS or the int8 kernel.
constexpr int most_batch_rows(const Hardware& hardware) { return hardware.expands_prompts ? 128 : 64; }

// DeltaNet's a and b often stay floats beside quantized weights. On the bf16 tier they are then a product of their own,
// since a mixed one would take the slowest kernel that suits all its parts.
constexpr bool has_float_tail(Tier tier, std::span<const MatrixShape> parts, Epilogue epilogue) {
    return tier == Tier::bf16 && epilogue == Epilogue::store && parts.size() == 3 &&
           traits(parts[0].type).quantized() && traits(parts[1].type).quantized() && !traits(parts[2].type).quantized();
}

// What the search for candidates keeps of each run of tokens.
inline constexpr int run_summary_bytes = 24;

// In bytes, and all 0 without routed experts.
struct ExpertSizes {
    explicit ExpertSizes(const DeviceShape& shape);
    [[nodiscard]] std::size_t own() const { return choices + slot_numbers + groups + arrivals; }
    [[nodiscard]] std::size_t work() const { return outputs + gated + down_inputs + slot_numbers; }

    std::size_t choices = 0;
    std::size_t slot_numbers = 0;  // an int or a float for each
    std::size_t groups = 0;
    std::size_t arrivals = 0;
    // Of all slots, within ScratchSizes::work.
    std::size_t outputs = 0;
    std::size_t gated = 0;
    std::size_t down_inputs = 0;
};

// In bytes.
struct ScratchSizes {
    // Of the hardware, only the tier and expands_prompts count.
    ScratchSizes(const DeviceShape& shape, const Hardware& hardware);
    [[nodiscard]] std::size_t total() const;
    [[nodiscard]] std::size_t pinned() const;

    ExpertSizes experts;
    std::size_t buffers = 0;  // all together
    std::size_t step_tables;
    std::size_t masks;
    std::size_t frequencies;
    std::size_t state_arrivals = 0;
    std::size_t cublas_workspace;
    // For whatever one op needs while it runs. The next three lie within it, for products of planes.
    std::size_t work;
    std::size_t rounded_rows;
    std::size_t row_factors;
    std::size_t cublas_products;

    // On the bf16 tier. Within `work` too, for cuBLAS: expanded weights follow a gate's and its matrix's products.
    std::size_t gate_products = 0;
    std::size_t residual_operand = 0;
    std::size_t other_operand = 0;
    std::size_t arrivals = 0;

    // For the CPU's layers.
    std::size_t borrowed_weights;  // one of two
    std::size_t small_borrowed_weights;
    std::size_t borrowed_cache = 0;
    std::size_t borrowed_states = 0;

    // Pinned, as is a copy of step_tables, of masks and of borrowed_cache.
    std::size_t residual;
    std::size_t routing;
    std::size_t candidates;
};

// A Linear takes the sum for its parts, each of which starts at a multiple of matrix_alignment.
std::size_t matrix_bytes(const MatrixShape& shape, Tier tier);

// The most KeySplits that a row of this cache can have.
int most_key_splits(const DeviceShape& shape);

}  // namespace qwenrt::cuda
