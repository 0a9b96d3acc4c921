#include "cuda/lowering.h"

#include <algorithm>
#include <utility>

#include "core/backend/buffer_sizes.h"

namespace qwenrt::cuda {
namespace {

template <class Kind>
const Kind* next_op(std::span<const RowOp> ops) {
    return ops.size() > 1 ? std::get_if<Kind>(&ops[1].op) : nullptr;
}

}  // namespace

std::optional<LinearOp> first_product(const Op& op) {
    if (const auto* linear = std::get_if<LinearOp>(&op)) return *linear;
    const Linear* gate_up = nullptr;
    if (const auto* routing = std::get_if<RouterOp>(&op)) gate_up = routing->shared.gate_up;
    if (const auto* experts = std::get_if<ExpertsOp>(&op)) gate_up = experts->gate_up;
    if (gate_up == nullptr) return std::nullopt;
    return LinearOp{Buffer::residual, gate_up, Buffer::intermediate};
}

std::array<std::uint64_t, 2> identity_of(const Op& op) {
    const auto id = [](const Linear* weights) { return on_device(weights).id; };
    if (const auto* linear = std::get_if<LinearOp>(&op)) {
        return {id(linear->weights),
                static_cast<std::uint64_t>(linear->in) << 8 | static_cast<std::uint64_t>(linear->out)};
    }
    if (const auto* attention = std::get_if<AttentionOp>(&op)) {
        return {static_cast<const DeviceAttention*>(attention->weights)->id,
                static_cast<std::uint64_t>(attention->layer)};
    }
    if (const auto* net = std::get_if<DeltaNetOp>(&op))
        return {static_cast<const DeviceDeltaNet*>(net->weights)->id, static_cast<std::uint64_t>(net->layer)};
    if (const auto* routing = std::get_if<RouterOp>(&op)) return {id(routing->router), 0};
    if (const auto* experts = std::get_if<ExpertsOp>(&op)) return {id(experts->gate_up), experts->normalizes};
    const auto* embed = std::get_if<EmbedOp>(&op);
    return {embed != nullptr ? id(embed->table) : 0, 0};
}

Lowering::Lowering(const DeviceShape& shape, const Rope& rope, const ScratchSizes& sizes, const Options& options,
                   const Queue& queue, const Stream& stream, const Step& step)
    : shape_(shape),
      queue_(queue),
      step_(step),
      work_(sizes.work, "scratch"),
      residual_operand_(sizes.residual_operand, "operands"),
      other_operand_(sizes.other_operand, "operands"),
      blas_(queue, sizes.cublas_workspace, options.cublas),
      attention_(shape, rope, sizes, queue, stream, step, work_.data()),
      states_(shape, sizes, queue, stream, step, work_.data()),
      prompt_products_(queue, sizes, work_.data(), blas_),
      tile_products_(queue, sizes, {work_.data(), work_.bytes()}, blas_),
      experts_(shape, queue, stream, sizes, work_.data(), tile_products_, prompt_products_),
      finder_(shape.vocabulary_rows, sizes, work_.data()),
      weights_(queue, stream, sizes) {
    for (const Buffer buffer : all_buffers) buffers_.emplace_back(buffer_bytes(shape, buffer), "activations");
    if (shape.borrowed_bytes == 0) return;
    borrowed_cache_.emplace(shape, queue, stream, sizes);
}

void Lowering::begin_step(const Batch& batch) {
    if (borrowed_cache_) borrowed_cache_->begin_step(batch);
}

void Lowering::begin_list(std::span<const RowOp> ops) {
    weights_.begin_list();
    for (const RowOp& each : ops) weights_.expect(each.op);
    has_operand_ = {};
    missing_bias_ = nullptr;
    missing_scores_.reset();
}

void Lowering::launch(std::span<const RowOp> ops) {
    std::visit([&](const auto& op) { launch(op, ops); }, ops.front().op);
}

void Lowering::end_list() {
    if (borrowed_cache_) borrowed_cache_->finish();
}

std::array<Lowering::Span, 2> Lowering::spans_of(RowCounts rows) const {
    const int first = rows.all <= most_batch_rows(queue_.hardware) ? rows.all : rows.decode;
    return {Span{0, 0, first}, Span{1, first, rows.all - first}};
}

Route Lowering::route_of(const LinearOp& op, const Span& span) const {
    const DeviceLinear& weights = on_device(op.weights);
    if (!uses_tiles(queue_.hardware.tier, weights.parts)) return Route::floats;
    return span.index == 0 ? Route::tiles : tile_products_.prompt_route(weights, op.out, span.rows);
}

NormedOperand Lowering::operand_of(const LinearOp& op, const Span& span) const {
    const DeviceLinear& weights = on_device(op.weights);
    const DeviceMemory& memory = op.in == Buffer::residual ? residual_operand_ : other_operand_;
    NormedOperand operand =
        OperandMemory(shape_.max_rows, weights.columns()).place(memory.data(), span.first, span.rows);
    operand.norm = weights.norm.data<float>();
    operand.norm_epsilon = weights.norm_epsilon;
    return operand;
}

// None, unless the first op can write it. Only a product of tiles can write one with a norm, and only for another.
NormedOperand Lowering::next_operand(std::span<const RowOp> ops, Buffer out, const Span& span, bool may_norm) const {
    // A router reads floats, and leaves the operand to its experts.
    if (next_op<RouterOp>(ops) != nullptr && !shape_.experts.has_shared()) ops = ops.subspan(1);
    const std::optional<LinearOp> next = ops.size() > 1 ? first_product(ops[1].op) : std::nullopt;
    if (!next || next->in != out || span.rows == 0) return {};
    // Many rows reach their experts slot by slot.
    if (next_op<ExpertsOp>(ops) != nullptr && span.rows > max_tile_tokens) return {};
    const DeviceLinear& weights = on_device(next->weights);
    const Route route = route_of(*next, span);
    const bool is_plain = weights.norm.bytes() == 0;
    if (route == Route::floats || weights.column_order.bytes() != 0 ||
        !(is_plain || (may_norm && route == Route::tiles)))
        return {};
    return operand_of(*next, span);
}

// An Attention or a DeltaNet for rows of one kind, which writes the next product's operand if it can.
template <class Mixer>
Mixer Lowering::writing_operand(Mixer mixer, std::span<const RowOp> ops, RowKind kind) {
    const auto [first, second] = spans_of(ops.front().rows);
    const Span& span = kind == RowKind::prompt && second.rows > 0 ? second : first;
    mixer.next = next_operand(ops, Buffer::heads, span, false).operand;
    mixer.next_first_row = span.first;
    has_operand_[span.index] = mixer.next.values != nullptr;
    return mixer;
}

void Lowering::launch(const EmbedOp& op, std::span<const RowOp> ops) {
    const Matrices& table = on_device(op.table).matrices;
    const auto embed = [&](const auto& matrix) {
        launch_embed(queue_, matrix, step_.tables().rows, ops.front().rows.all, data(Buffer::residual));
    };
    table.planes.empty() ? embed(table.tiles.front()) : embed(table.planes.front());
}

void Lowering::launch(const LinearOp& op, std::span<const RowOp> ops) {
    const DeviceLinear& weights = on_device(op.weights);
    if (!weights.float_tail) return multiply(op, ops, data(op.out));
    // Neither has the whole row, and so neither looks ahead.
    const LinearOp tail{op.in, weights.float_tail.get(), op.out};
    multiply(op, ops.first(1), data(op.out));
    for (const Span& span : spans_of(ops.front().rows)) {
        const Route route = route_of(op, span);
        has_operand_[span.index] = span.rows > 0 && route != Route::floats && route == route_of(tail, span);
    }
    multiply(tail, ops.first(1), data(op.out) + weights.outputs - weights.float_tail->parts[0].rows);
}

void Lowering::multiply(const LinearOp& op, std::span<const RowOp> ops, float* out) {
    const DeviceLinear& weights = on_device(op.weights);
    const RowCounts rows = ops.front().rows;
    const Product product{weights, weights_.take(weights), data(op.in), out, weights.outputs, rows.all};
    if (product.matrices.tiles.empty()) {
        multiply_decode_rows(queue_, product.slice(0, rows.decode));
        prompt_products_.multiply(product.slice(rows.decode, rows.all));
    } else {
        for (const Span& span : spans_of(rows)) {
            if (span.rows > 0) multiply(op, ops, product.slice(span.first, span.rows), span);
        }
    }
    weights_.request_ahead();
}

void Lowering::multiply(const LinearOp& op, std::span<const RowOp> ops, const Product& product, const Span& span) {
    const Route route = route_of(op, span);
    if (route == Route::floats) return prompt_products_.multiply(product);
    Handover handover{.input = operand_of(op, span), .has_input = has_operand_[span.index]};
    // There is one operand for the residual, and one for the other buffers.
    if ((op.in == Buffer::residual) != (op.out == Buffer::residual) && TileProducts::writes_operand(product, route)) {
        handover.next = next_operand(ops, op.out, span, route == Route::tiles);
    }
    has_operand_[span.index] = handover.next.operand.values != nullptr;
    handover.needs_floats = !has_operand_[span.index] || product.weights.epilogue != Epilogue::swiglu;
    if (route == Route::tiles) return tile_products_.multiply_tiles(product, handover);

    handover.leaves_bias = op.out == Buffer::qkv && next_op<AttentionOp>(ops) != nullptr && !shape_.gates_attention;
    if (handover.leaves_bias) missing_bias_ = product.weights.bias.data<float>();
    tile_products_.multiply_by_cublas(product, handover);
}

void Lowering::launch(const AttentionOp& op, std::span<const RowOp> ops) {
    const auto& weights = static_cast<const DeviceAttention&>(*op.weights);
    const RowCounts rows = ops.front().rows;
    const bool borrows = op.borrowed_cache.pages != nullptr;
    const Attention plain = attention_.over(borrows ? borrowed_cache_->pages() : attention_.page_at(op.layer, 0),
                                            data(Buffer::qkv), data(Buffer::heads));
    const auto writing_for = [&](RowKind kind) {
        return fuses_decode_attention(queue_.hardware.tier, shape_.head_size) ? writing_operand(plain, ops, kind)
                                                                              : plain;
    };
    has_operand_ = {};
    if (op.only_caches)
        return attention_.cache_prompt_rows(plain, weights, std::exchange(missing_bias_, nullptr), rows);
    if (borrows) borrowed_cache_->fetch(plain, op);
    attention_.attend_decode_rows(writing_for(RowKind::decode), weights, rows.decode);
    attention_.attend_prompt_rows(writing_for(RowKind::prompt), weights, std::exchange(missing_bias_, nullptr), rows);
    if (borrows) borrowed_cache_->give_back(plain, op);
}

void Lowering::launch(const DeltaNetOp& op, std::span<const RowOp> ops) {
    const DeltaNet net = states_.over(op, data(Buffer::qkv), data(Buffer::heads));
    states_.run_decode_rows(writing_operand(net, ops, RowKind::decode), ops.front().rows.decode);
    states_.run_prompt_rows(writing_operand(net, ops, RowKind::prompt), op, ops.front().rows);
}

void Lowering::launch(const RouterOp& op, std::span<const RowOp> ops) {
    const RowCounts rows = ops.front().rows;
    const RouterResults routed(shape_, rows.all, data(Buffer::routing));
    if (const std::optional<LinearOp> first = first_product(op)) {
        const LinearOp down{Buffer::intermediate, op.shared.down, Buffer::residual};
        const std::array<RowOp, 2> shared{{{*first, rows}, {down, rows}}};
        launch(*first, shared);
        multiply(down, std::span(shared).last(1), routed.shared_outputs);
        // The routed experts have the same norm, and so can have the same operand.
        const DeviceLinear& gate_up = on_device(first->weights);
        has_operand_.fill(uses_tiles(queue_.hardware.tier, gate_up.parts) && gate_up.column_order.bytes() == 0);
    }
    if (next_op<ExpertsOp>(ops) != nullptr) {
        missing_scores_ = op;
    } else {
        experts_.score(op, {data(Buffer::residual), rows.all, routed}, weights_);
    }
}

void Lowering::launch(const ExpertsOp& op, std::span<const RowOp> ops) {
    const RowCounts rows = ops.front().rows;
    const std::optional<RouterOp> router = std::exchange(missing_scores_, std::nullopt);
    for (const Span& span : spans_of(rows)) {
        if (span.rows == 0) continue;
        const ExpertRows own{.residual = data(Buffer::residual) + std::size_t{1} * span.first * shape_.width,
                             .rows = span.rows,
                             .routed = {shape_, rows.all, data(Buffer::routing), span.first},
                             .is_long = span.index == 1 && span.rows > most_batch_rows(queue_.hardware),
                             .input = has_operand_[span.index] ? operand_of(*first_product(op), span) : NormedOperand{},
                             .next = next_operand(ops, Buffer::residual, span, true)};
        experts_.add(router, op, own, weights_);
        has_operand_[span.index] = own.next.operand.values != nullptr;
    }
}

void Lowering::launch(KeepOutputRowsOp /*op*/, std::span<const RowOp> ops) {
    const RowOp& kept = ops.front();
    launch_keep_rows(queue_, step_.tables().rows, kept.rows.all, data(Buffer::residual), shape_.width);
    if (kept.heads_width > 0)
        launch_keep_rows(queue_, step_.tables().rows, kept.rows.all, data(Buffer::heads), kept.heads_width);
}

}  // namespace qwenrt::cuda
