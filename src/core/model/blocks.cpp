#include "core/model/blocks.h"

namespace qwenrt {
namespace {

using enum Buffer;

// The weights of one layer.
struct Layer {
    const FindWeight& find;
    int index;

    Weight operator()(Role role, bool has_bias = false) const { return find(role, index, has_bias); }
};

BlockSpec attention_block(const Config& config, const Layer& layer) {
    const Weight query = layer(Role::query, config.qkv_bias);
    const Weight key = layer(Role::key, config.qkv_bias);
    const Weight value = layer(Role::value, config.qkv_bias);
    AttentionSpec attention{.key_bias = key.bias};
    if (config.shape.qk_norm != QkNorm::none) {
        attention.query_norm = layer(Role::query_norm);
        attention.key_norm = layer(Role::key_norm);
    }
    std::vector<OpSpec> ops{
        LinearSpec{residual, layer(Role::attention_norm), {query, key, value}, Epilogue::store, qkv}, attention};
    // Once the cache is complete, a row matters only if it is an output.
    if (layer.index + 1 == config.shape.layers) ops.emplace_back(KeepOutputRowsOp{});
    ops.emplace_back(LinearSpec{heads, {}, {layer(Role::output, config.output_bias)}, Epilogue::add, residual});
    return {BlockKind::mixer, layer.index, std::move(ops)};
}

BlockSpec feed_forward_block(const Layer& layer) {
    const std::vector gate_and_up{layer(Role::gate), layer(Role::up)};
    return {BlockKind::feed_forward,
            layer.index,
            {LinearSpec{residual, layer(Role::feed_forward_norm), gate_and_up, Epilogue::swiglu, intermediate},
             LinearSpec{intermediate, {}, {layer(Role::down)}, Epilogue::add, residual}}};
}

BlockSpec head_block(const Config& config, const Layer& last, const Weight& embedding) {
    const Weight head = config.tied_head ? Weight{Role::head, embedding.source} : last(Role::head);
    return {
        BlockKind::head, last.index, {LinearSpec{residual, last(Role::final_norm), {head}, Epilogue::store, logits}}};
}

template <class Spec>
std::vector<Spec*> specs_among(auto& ops) {
    std::vector<Spec*> found;
    for (auto& op : ops) {
        if (Spec* spec = std::get_if<std::remove_const_t<Spec>>(&op)) found.push_back(spec);
    }
    return found;
}

}  // namespace

std::vector<BlockSpec> list_blocks(const Config& config, const FindWeight& find) {
    const Weight embedding = find(Role::embedding, 0, false);
    std::vector<BlockSpec> blocks{{BlockKind::embedding, 0, {LinearSpec{.parts = {embedding}}}}};
    for (int index = 0; index < config.shape.layers; ++index) {
        blocks.push_back(attention_block(config, {find, index}));
        blocks.push_back(feed_forward_block({find, index}));
    }
    blocks.push_back(head_block(config, {find, config.shape.layers - 1}, embedding));
    return blocks;
}

std::vector<LinearSpec*> BlockSpec::linears() { return specs_among<LinearSpec>(ops); }

std::vector<const LinearSpec*> BlockSpec::linears() const { return specs_among<const LinearSpec>(ops); }

std::vector<const Weight*> BlockSpec::weights() const {
    std::vector<const Weight*> all;
    for (const OpSpec& op : ops) {
        if (const auto* linear = std::get_if<LinearSpec>(&op)) {
            if (linear->norm) all.push_back(&*linear->norm);
            for (const Weight& part : linear->parts) all.push_back(&part);
        } else if (const auto* attention = std::get_if<AttentionSpec>(&op); attention && attention->query_norm) {
            all.insert(all.end(), {&*attention->query_norm, &*attention->key_norm});
        }
    }
    return all;
}

}  // namespace qwenrt
