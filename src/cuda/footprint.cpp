#include <algorithm>

#include "core/backend/buffer_sizes.h"
#include "core/base/numbers.h"
#include "cuda/cuda_backend.h"
#include "cuda/operand.h"
#include "cuda/scratch.h"
#include "cuda/step_tables.h"
#include "qwenrt/model.h"

namespace qwenrt::cuda {
namespace {

// A step may have more only if they are not all as long as the context.
constexpr std::size_t most_segments = ModelOptions::max_parallel;

std::size_t aligned(std::size_t bytes) { return round_up(bytes, matrix_alignment); }

std::size_t partial_head_bytes(const DeviceShape& shape, Tier tier) {
    const std::size_t row = sizeof(float) * shape.heads * (shape.head_size + 4);
    if (!fuses_decode_attention(tier, shape.head_size)) return row * std::min(shape.max_rows, split_rows) * max_splits;
    return row * std::min(shape.max_rows, fused_rows) * most_key_splits(shape);
}

// Of one pass of the batch kernel.
std::size_t split_sum_bytes(const DeviceShape& shape, int widest) {
    const int strips = std::max(widest, shape.max_outputs > 0 ? shape.vocabulary_rows : 0) / 16 + max_parts;
    const int most_strips = std::max({max_product_splits, widest / 16, shape.vocabulary_rows / 32 + 1});
    return sizeof(float) * tile_outputs * std::min(strips * max_tile_splits, most_strips) *
           std::min(shape.max_rows, 64);
}

}  // namespace

int most_key_splits(const DeviceShape& shape) {
    return std::min(KeySplits::most, ceil_div(shape.sequence_pages() * page_tokens, KeySplits::least_keys));
}

std::size_t matrix_bytes(const MatrixShape& shape, Tier tier) {
    const TiledMatrix tiled{.type = shape.type, .rows = shape.rows, .columns = shape.columns};
    // Beside a part that has no tiles, it stays in planes.
    return std::max(shape.bytes(), tier == Tier::bf16 && has_tiles(shape.type) ? tiled.bytes() : 0);
}

ExpertSizes::ExpertSizes(const DeviceShape& shape) {
    if (shape.experts.used == 0) return;
    const std::size_t rows = shape.max_rows;
    const int slots = shape.max_rows * shape.experts.used;
    const auto floats = [&](int columns) { return aligned(sizeof(float) * slots * columns); };
    const auto any_form = [&](int columns) {
        return std::max(floats(columns), aligned(OperandMemory(slots, columns).bytes()));
    };
    choices = sizeof(ExpertChoice) * slots;
    slot_numbers = floats(1);
    groups = sizeof(ExpertGroup) * slots;
    arrivals = sizeof(unsigned) * (1 + rows);
    outputs = any_form(shape.width);
    gated = floats(shape.experts.feed_forward);
    down_inputs = any_form(shape.experts.feed_forward);
}

ScratchSizes::ScratchSizes(const DeviceShape& shape, const Hardware& hardware) : experts(shape) {
    const std::size_t rows = shape.max_rows;
    const std::size_t outputs = shape.max_outputs;
    const std::size_t runs = ceil_div(shape.vocabulary_rows, run_tokens);
    const BufferWidths widths(shape);
    const int widest = std::max({shape.width, widths[Buffer::qkv], shape.feed_forward});
    for (const Buffer buffer : all_buffers) buffers += buffer_bytes(shape, buffer);
    residual = buffer_bytes(shape, Buffer::residual);
    routing = buffer_bytes(shape, Buffer::routing);
    masks = outputs * runs * sizeof(std::uint32_t);
    candidates = outputs * max_candidates * sizeof(std::uint64_t);

    const std::size_t row_tiles = ceil_div(shape.heads / shape.kv_heads, decode_tile_queries);
    const std::size_t query_bytes =
        runs * sizeof(RunMarks) + std::min(max_biases, shape.vocabulary_rows) * sizeof(float);
    step_tables = rows * (sizeof(RowEntry) + sizeof(QueryEntry) + row_tiles * sizeof(QueryTile)) +
                  std::min(rows, most_segments) * shape.sequence_pages() * sizeof(Page) + outputs * query_bytes;
    frequencies = shape.head_size / 2 * sizeof(float);

    // Two bytes for each value: float32 rows take two passes.
    rounded_rows = aligned(round_up<std::size_t>(rows, 2) * widest * 2);
    row_factors = aligned(rows * sizeof(float));
    cublas_products = rows * std::min(std::max(widest, shape.vocabulary_rows), cublas_outputs) * sizeof(float);
    // cuBLAS needs 16 KiB, and has no use for more than 32 MiB.
    cublas_workspace = std::clamp<std::size_t>(aligned(cublas_products), 16 << 10, 32 << 20);
    work = std::max({rounded_rows + row_factors + cublas_products, partial_head_bytes(shape, hardware.tier),
                     outputs * runs * run_summary_bytes, experts.work()});

    borrowed_weights = shape.borrowed_bytes;
    small_borrowed_weights = borrowed_weights / 4;
    if (borrowed_weights > 0) borrowed_cache = shape.page_bytes() * shape.pages;
    if (runs_delta_net(shape)) {
        const DeltaNetShape& net = shape.delta_net;
        const std::size_t positions = rows + max_lag * std::min<std::size_t>(rows, shape.states);
        work = std::max(work, sizeof(float) * positions * prepared_width(net));
        step_tables += rows * sizeof(StateEntry);
        state_arrivals = sizeof(unsigned) * shape.states * net.key_heads;
        if (borrowed_weights > 0) borrowed_states = sizeof(float) * shape.states * net.layer_floats();
    }
    if (hardware.tier != Tier::bf16) return;

    residual_operand = OperandMemory(shape.max_rows, shape.width).bytes();
    other_operand = OperandMemory(shape.max_rows, std::max(shape.feed_forward, widths[Buffer::heads])).bytes();
    arrivals = sizeof(unsigned) * std::min(shape.max_rows, fused_rows) * shape.heads;
    gate_products = aligned(rows * 2 * shape.feed_forward * sizeof(std::uint16_t));
    const bool expands = hardware.expands_prompts && shape.max_rows > most_batch_rows(hardware);
    const std::size_t expanded =
        sizeof(std::uint16_t) * shape.width * std::max(widths[Buffer::qkv], 2 * shape.feed_forward);
    work = std::max({work, split_sum_bytes(shape, widest), gate_products + (expands ? expanded : 0)});
}

std::size_t ScratchSizes::total() const {
    return experts.own() + buffers + masks + step_tables + frequencies + cublas_workspace + work + residual_operand +
           other_operand + arrivals + 2 * borrowed_weights + small_borrowed_weights + borrowed_cache + borrowed_states +
           state_arrivals;
}

std::size_t ScratchSizes::pinned() const {
    return step_tables + masks + residual + routing + candidates + borrowed_cache;
}

Footprint footprint(const Hardware& hardware) {
    return {
        .weight_bytes = [=](const MatrixShape& matrix) { return aligned(matrix_bytes(matrix, hardware.tier)); },
        .scratch_bytes = [=](const DeviceShape& shape) { return ScratchSizes(shape, hardware).total(); },
        .pinned_bytes = [=](const DeviceShape& shape) { return ScratchSizes(shape, hardware).pinned(); },
    };
}

}  // namespace qwenrt::cuda
