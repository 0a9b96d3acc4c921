#include "cuda/experts.h"

#include <algorithm>

namespace qwenrt::cuda {
namespace {

// From this many slots of an average expert, the batch kernel's larger groups are mostly full.
constexpr int crowded_slots = 48;

const float* router_values(const Matrices& matrices) {
    return reinterpret_cast<const float*>(matrices.planes.front().planes[plane::codes].data);
}

}  // namespace

Experts::Experts(const DeviceShape& shape, const Queue& queue, const Stream& stream, const ScratchSizes& sizes,
                 std::byte* work, const TileProducts& tile_products, PromptProducts& prompt_products)
    : shape_(shape.experts),
      width_(shape.width),
      queue_(queue),
      tile_products_(tile_products),
      prompt_products_(prompt_products),
      choices_(sizes.experts.choices, "routing"),
      slot_rows_(sizes.experts.slot_numbers, "routing"),
      groups_(sizes.experts.groups, "routing"),
      arrivals_(device_copy(std::vector<std::byte>(sizes.experts.arrivals), "routing", stream)),
      outputs_(work),
      gated_(reinterpret_cast<float*>(work + sizes.experts.outputs)),
      down_inputs_(work + sizes.experts.outputs + sizes.experts.gated),
      factors_(reinterpret_cast<float*>(down_inputs_ + sizes.experts.down_inputs)) {}

void Experts::score(const RouterOp& op, const ExpertRows& rows, WeightSupply& weights) const {
    launch_route(queue_, router_for(op, rows, weights), routing_of(rows));
}

void Experts::add(const std::optional<RouterOp>& router, const ExpertsOp& op, const ExpertRows& rows,
                  WeightSupply& weights) {
    const DeviceLinear& gate_up = on_device(op.gate_up);
    const DeviceLinear& down = on_device(op.down);
    const Routing routing = routing_of(rows);
    const int slots = rows.rows * shape_.used;
    ExpertGroups groups = groups_for(op, rows);
    Router choosing = router_for(router, rows, weights);
    choosing.normalizes = op.normalizes;
    choosing.groups = groups.count;
    choosing.group_slots = groups.most_slots;
    choosing.arrivals = arrivals_.data<unsigned>();
    launch_route(queue_, choosing, routing);

    groups.expert_rows = shape_.feed_forward;
    const Product gates{gate_up, weights.take(gate_up), rows.residual, gated_, shape_.feed_forward, slots,
                        groups,  routing.slot_rows};
    const bool hands_over = !gates.matrices.tiles.empty() && TileProducts::writes_operand(gates, Route::tiles) &&
                            uses_tiles(queue_.hardware.tier, down.parts);
    Handover handover{.input = rows.input, .has_input = rows.input.operand.interleaved, .needs_floats = !hands_over};
    if (hands_over) handover.next = slot_operand(down, down_inputs_, rows);
    multiply(gates, handover, outputs_, rows);
    weights.request_ahead();

    groups.expert_rows = width_;
    groups.is_settled = true;
    auto* outputs = reinterpret_cast<float*>(outputs_);
    multiply({down, weights.take(down), gated_, outputs, width_, slots, groups},
             {.input = handover.next, .has_input = hands_over}, down_inputs_, rows);
    launch_add_experts(queue_, routing,
                       {outputs, rows.routed.shared_outputs, rows.residual, rows.rows, width_, rows.next});
    weights.request_ahead();
}

// Both products have the same groups, so they are as small as either's kernel needs them.
ExpertGroups Experts::groups_for(const ExpertsOp& op, const ExpertRows& rows) const {
    const int slots = rows.rows * shape_.used;
    int most = rows.is_long ? prompt_group_slots : std::min(rows.rows, tile_group_slots);
    for (const Linear* linear : {op.gate_up, op.down}) {
        const std::vector<MatrixShape>& parts = on_device(linear).parts;
        const bool tiled = uses_tiles(queue_.hardware.tier, parts);
        if (!tiled && !rows.is_long) most = decode_group_slots;
        if (!tiled || !rows.is_long) continue;
        for (const MatrixShape& part : parts) most = std::min(most, most_batch_tokens(queue_.hardware, part.type));
        if (slots < crowded_slots * shape_.count) most = 32;
    }
    return {.list = groups_.data<ExpertGroup>(),
            .count = std::min(slots, (slots + shape_.count * (most - 1)) / most),
            .most_slots = most,
            .row_slots = shape_.used};
}

Router Experts::router_for(const std::optional<RouterOp>& op, const ExpertRows& rows, WeightSupply& weights) const {
    if (!op) return {.input = {rows.residual, rows.rows, width_}};
    const DeviceLinear& linear = on_device(op->router);
    Router router{.input = {rows.residual, rows.rows, width_, linear.norm.data<float>(), linear.norm_epsilon},
                  .weights = router_values(weights.take(linear))};
    if (shape_.has_shared())
        router.shared_weights = router_values(weights.take(on_device(op->shared.router), /*keeps_last=*/true));
    return router;
}

Routing Experts::routing_of(const ExpertRows& rows) const {
    return {.experts = shape_.count,
            .used = shape_.used,
            .scores = rows.routed.scores,
            .shared_scores = shape_.has_shared() ? rows.routed.shared_scores : nullptr,
            .choices = choices_.data<ExpertChoice>(),
            .slot_rows = slot_rows_.data<int>(),
            .groups = groups_.data<ExpertGroup>()};
}

NormedOperand Experts::slot_operand(const DeviceLinear& weights, std::byte* memory, const ExpertRows& rows) const {
    const int slots = rows.rows * shape_.used;
    NormedOperand slot_inputs = OperandMemory(slots, weights.columns()).place(memory, 0, slots);
    slot_inputs.operand.interleaved = !rows.is_long;
    slot_inputs.norm = weights.norm.data<float>();
    slot_inputs.norm_epsilon = weights.norm_epsilon;
    return slot_inputs;
}

// `memory` takes the slots' rounded inputs, unless the handover has them.
void Experts::multiply(Product product, Handover handover, std::byte* memory, const ExpertRows& rows) {
    if (product.matrices.tiles.empty()) {
        if (!rows.is_long) return multiply_decode_rows(queue_, product);
        return prompt_products_.multiply_planes(product, {memory, factors_, product.rows, product.weights.columns()});
    }
    if (!handover.has_input) handover.input = slot_operand(product.weights, memory, rows);
    if (!handover.has_input && rows.is_long) {
        launch_round_to_bf16(queue_, product.input(), handover.input.operand.values);
        handover.has_input = true;
    }
    tile_products_.multiply_tiles(product, handover);
}

}  // namespace qwenrt::cuda
