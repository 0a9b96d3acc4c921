#include "core/model/prompt_streaming.h"

#include <algorithm>

#include "core/backend/host_weights.h"

namespace qwenrt {
namespace {

// Replaces the CPU's weights of an op by the GPU's.
void borrow_weights(Backend& gpu, OpWeights& kept, Op& op) {
    const auto borrow = [&](const Linear*& weights) {
        if (weights != nullptr)
            weights = kept.linears.emplace_back(gpu.borrow(static_cast<const HostLinear&>(*weights))).get();
    };
    if (auto* linear = std::get_if<LinearOp>(&op)) {
        borrow(linear->weights);
    } else if (auto* attention = std::get_if<AttentionOp>(&op)) {
        const AttentionSource& source = static_cast<const HostAttention&>(*attention->weights).source;
        attention->weights = kept.attentions.emplace_back(gpu.load_attention(source)).get();
    } else if (auto* net = std::get_if<DeltaNetOp>(&op)) {
        const DeltaNetSource& source = static_cast<const HostDeltaNet&>(*net->weights).source;
        net->weights = kept.delta_nets.emplace_back(gpu.load_delta_net(source)).get();
    } else if (auto* routing = std::get_if<RouterOp>(&op)) {
        RouterOp::SharedExpert& shared = routing->shared;
        for (const Linear** weights : {&routing->router, &shared.router, &shared.gate_up, &shared.down})
            borrow(*weights);
    } else if (auto* experts = std::get_if<ExpertsOp>(&op)) {
        borrow(experts->gate_up);
        borrow(experts->down);
    }
}

}  // namespace

StreamedBlocks stream_blocks(const Network& network, int blocks, int least_rows) {
    StreamedBlocks streamed{.blocks = {network.blocks.begin(), network.blocks.begin() + blocks},
                            .least_rows = least_rows};
    for (Block& block : std::span(streamed.blocks).subspan(1)) {
        if (block.device != 0) continue;
        block.device = 1;
        block.is_borrowed = true;
        for (Op& op : block.ops) borrow_weights(*network.devices[1].backend, streamed.weights, op);
    }
    return streamed;
}

void lend_memory(const Executor& cpu, Block& block) {
    if (!block.is_borrowed) return;
    for (Op& op : block.ops) {
        if (auto* attention = std::get_if<AttentionOp>(&op)) attention->borrowed_cache = cpu.host_cache();
        if (auto* net = std::get_if<DeltaNetOp>(&op)) net->borrowed_states = cpu.host_states();
    }
}

Batch rows_of_kind(const Batch& batch, RowKind kind) {
    Batch part;
    for (Segment segment : batch.segments) {
        if (segment.kind != kind) continue;
        const auto first = batch.tokens.begin() + segment.first_row;
        segment.first_row = part.rows();
        part.segments.push_back(segment);
        part.tokens.insert(part.tokens.end(), first, first + segment.rows);
    }
    return part;
}

int prompt_rows(const Batch& batch) {
    const auto prompt = std::ranges::find(batch.segments, RowKind::prompt, &Segment::kind);
    return prompt == batch.segments.end() ? 0 : batch.rows() - prompt->first_row;
}

}  // namespace qwenrt
