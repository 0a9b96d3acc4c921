#include "core/model/blocks.h"

#include <algorithm>
#include <span>

namespace qwenrt {
namespace {

using enum Buffer;

// The weights of one layer.
struct Layer {
    const FindWeight& find;
    int index;

    Weight operator()(Role role, bool has_bias = false) const { return find(role, index, has_bias); }
};

BlockSpec mixer_block(const Config& config, const Layer& layer, std::vector<Weight> inputs, OpSpec mixer,
                      Weight output) {
    std::vector<OpSpec> ops{LinearSpec{residual, layer(Role::attention_norm), std::move(inputs), Epilogue::store, qkv},
                            std::move(mixer)};
    // Once the cache and the states are complete, a row matters only if it is an output.
    if (layer.index + 1 == config.shape.mixers() + (config.uses_mtp ? 1 : 0)) ops.emplace_back(KeepOutputRowsOp{});
    ops.emplace_back(LinearSpec{heads, {}, {std::move(output)}, Epilogue::add, residual});
    return {BlockKind::mixer, layer.index, std::move(ops)};
}

BlockSpec attention_block(const Config& config, const Layer& layer) {
    const Weight query = layer(Role::query, config.qkv_bias);
    const Weight key = layer(Role::key, config.qkv_bias);
    const Weight value = layer(Role::value, config.qkv_bias);
    AttentionSpec attention{.key_bias = key.bias};
    if (config.shape.qk_norm != QkNorm::none) {
        attention.query_norm = layer(Role::query_norm);
        attention.key_norm = layer(Role::key_norm);
    }
    return mixer_block(config, layer, {query, key, value}, attention, layer(Role::output, config.output_bias));
}

BlockSpec delta_net_block(const Config& config, const Layer& layer) {
    std::vector inputs{layer(Role::delta_z), layer(Role::delta_qkv)};
    if (config.architecture->hybrid == Hybrid::next) {
        inputs.push_back(layer(Role::delta_ba));
    } else {
        inputs.insert(inputs.end(), {layer(Role::delta_a), layer(Role::delta_b)});
    }
    const DeltaNetSpec delta_net{layer(Role::convolution), layer(Role::decay_rate), layer(Role::decay_bias),
                                 layer(Role::delta_norm)};
    return mixer_block(config, layer, std::move(inputs), delta_net, layer(Role::delta_output));
}

Weight feed_forward_norm(const Config& config, const Layer& layer) {
    return layer(config.architecture->is_hybrid() ? Role::hybrid_feed_forward_norm : Role::feed_forward_norm);
}

BlockSpec feed_forward_block(const Config& config, const Layer& layer) {
    const std::vector gate_and_up{layer(Role::gate), layer(Role::up)};
    return {BlockKind::feed_forward,
            layer.index,
            {LinearSpec{residual, feed_forward_norm(config, layer), gate_and_up, Epilogue::swiglu, intermediate},
             LinearSpec{intermediate, {}, {layer(Role::down)}, Epilogue::add, residual}}};
}

void add_expert_blocks(const Config& config, const Layer& layer, std::vector<BlockSpec>& blocks) {
    const Weight norm = feed_forward_norm(config, layer);
    const auto scoring = [&](Role router) { return LinearSpec{.norm = norm, .parts = {layer(router)}}; };
    const auto gating = [&](Role gate, Role up) {
        return LinearSpec{.norm = norm, .parts = {layer(gate), layer(up)}, .epilogue = Epilogue::swiglu};
    };
    RouterSpec router{scoring(Role::router)};
    ExpertsSpec experts{gating(Role::expert_gate, Role::expert_up), {.parts = {layer(Role::expert_down)}}};
    if (config.shape.experts.has_shared()) {
        router.shared = RouterSpec::SharedExpert{scoring(Role::shared_router),
                                                 gating(Role::shared_gate, Role::shared_up),
                                                 {.parts = {layer(Role::shared_down)}}};
    }
    blocks.push_back({BlockKind::router, layer.index, {std::move(router)}});
    blocks.push_back({BlockKind::experts, layer.index, {std::move(experts)}});
}

void add_layer(const Config& config, const Layer& layer, bool is_recurrent, std::vector<BlockSpec>& blocks) {
    blocks.push_back(is_recurrent ? delta_net_block(config, layer) : attention_block(config, layer));
    if (config.shape.experts.count > 0) return add_expert_blocks(config, layer, blocks);
    blocks.push_back(feed_forward_block(config, layer));
}

// Its mixer begins with the product that makes a residual of a token's embedding and the model's output.
void add_mtp_layer(const Config& config, const Layer& layer, std::vector<BlockSpec>& blocks) {
    const std::size_t first = blocks.size();
    add_layer(config, layer, /*is_recurrent=*/false, blocks);
    for (BlockSpec& block : std::span(blocks).subspan(first)) block.is_mtp = true;
    BlockSpec& mixer = blocks[first];
    mixer.ops.insert(mixer.ops.begin(),
                     LinearSpec{intermediate, {}, {layer(Role::mtp_input)}, Epilogue::store, residual});
    mixer.host_norms = {layer(Role::mtp_embedding_norm), layer(Role::mtp_hidden_norm), layer(Role::mtp_final_norm)};
}

BlockSpec head_block(const Config& config, const Layer& last, const Weight& embedding) {
    const Weight head = config.tied_head ? Weight{Role::head, embedding.source} : last(Role::head);
    std::vector<OpSpec> ops;
    // MTP needs the last layer's output for every row.
    if (config.uses_mtp) ops.emplace_back(KeepOutputRowsOp{});
    ops.emplace_back(LinearSpec{residual, last(Role::final_norm), {head}, Epilogue::store, logits});
    return {BlockKind::head, last.index, std::move(ops)};
}

// `Linear` is as const as the ops are.
template <class Linear>
std::vector<Linear*> linears_among(auto&& ops) {
    std::vector<Linear*> found;
    const auto add = [&](auto&... linears) { (found.push_back(&linears), ...); };
    for (auto& op : ops) {
        if (Linear* linear = std::get_if<LinearSpec>(&op)) add(*linear);
        if (auto* routing = std::get_if<RouterSpec>(&op)) {
            add(routing->router);
            if (auto& shared = routing->shared) add(shared->router, shared->gate_up, shared->down);
        }
        if (auto* experts = std::get_if<ExpertsSpec>(&op)) add(experts->gate_up, experts->down);
    }
    return found;
}

}  // namespace

std::vector<BlockSpec> list_blocks(const Config& config, const FindWeight& find) {
    const Weight embedding = find(Role::embedding, 0, false);
    std::vector<BlockSpec> blocks{{BlockKind::embedding, 0, {LinearSpec{.parts = {embedding}}}}};
    for (int index = 0; index < config.shape.mixers(); ++index)
        add_layer(config, {find, index}, config.is_recurrent[index], blocks);
    if (config.uses_mtp) add_mtp_layer(config, {find, config.shape.mixers()}, blocks);
    blocks.push_back(head_block(config, {find, config.shape.mixers() - 1}, embedding));
    return blocks;
}

std::vector<LinearSpec*> BlockSpec::linears() { return linears_among<LinearSpec>(ops); }

std::vector<const LinearSpec*> BlockSpec::linears() const { return linears_among<const LinearSpec>(ops); }

std::vector<const Weight*> BlockSpec::weights() const {
    std::vector<const Weight*> all;
    const auto add = [&](const Weight& weight) {
        if (std::ranges::count(all, weight.role, &Weight::role) == 0) all.push_back(&weight);
    };
    for (const OpSpec& op : ops) {
        for (const LinearSpec* linear : linears_among<const LinearSpec>(std::span(&op, 1))) {
            if (linear->norm && kind != BlockKind::experts) add(*linear->norm);
            std::ranges::for_each(linear->parts, add);
        }
        if (const auto* attention = std::get_if<AttentionSpec>(&op); attention && attention->query_norm) {
            add(*attention->query_norm);
            add(*attention->key_norm);
        }
        if (const auto* delta_net = std::get_if<DeltaNetSpec>(&op)) {
            const auto& [convolution, decay_rate, decay_bias, norm] = *delta_net;
            for (const Weight* weight : {&convolution, &decay_rate, &decay_bias, &norm}) add(*weight);
        }
    }
    std::ranges::for_each(host_norms, add);
    return all;
}

}  // namespace qwenrt
