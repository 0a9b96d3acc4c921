#include "core/model/weights/tensor_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace qwenrt {
namespace {

// A tensor that has the length of an `expert`, or twice that if `fused`, holds a matrix for each of the `experts`.
// clang-format off
enum Extent {
    none, one, hidden, two_hidden, feed_forward, queries, gated, keys, vocabulary, head, pairs,
    experts, expert, fused, shared,
    channels, values, qkvz, value_heads, ba, taps, delta_head,
};
// clang-format on

struct Entry {
    Role role;
    std::string_view gguf;  // {} is the layer
    std::string_view safetensors;
    Extent rows;
    Extent columns;
    std::string_view other_safetensors = {};
};

// clang-format off
constexpr auto table = std::to_array<Entry>({
    {Role::embedding,         "token_embd",         "model.embed_tokens",                       vocabulary,   hidden},
    {Role::attention_norm,    "blk.{}.attn_norm",   "model.layers.{}.input_layernorm",          hidden,       none},
    {Role::query,             "blk.{}.attn_q",      "model.layers.{}.self_attn.q_proj",         gated,        hidden},
    {Role::key,               "blk.{}.attn_k",      "model.layers.{}.self_attn.k_proj",         keys,         hidden},
    {Role::value,             "blk.{}.attn_v",      "model.layers.{}.self_attn.v_proj",         keys,         hidden},
    {Role::output,            "blk.{}.attn_output", "model.layers.{}.self_attn.o_proj",         hidden,       queries},
    {Role::query_norm,        "blk.{}.attn_q_norm", "model.layers.{}.self_attn.q_norm",         head,         none,
                                                    "model.layers.{}.self_attn.query_layernorm"},
    {Role::key_norm,          "blk.{}.attn_k_norm", "model.layers.{}.self_attn.k_norm",         head,         none,
                                                    "model.layers.{}.self_attn.key_layernorm"},
    {Role::feed_forward_norm, "blk.{}.ffn_norm",    "model.layers.{}.post_attention_layernorm", hidden,       none},
    {Role::gate,              "blk.{}.ffn_gate",    "model.layers.{}.mlp.gate_proj",            feed_forward, hidden},
    {Role::up,                "blk.{}.ffn_up",      "model.layers.{}.mlp.up_proj",              feed_forward, hidden},
    {Role::down,              "blk.{}.ffn_down",    "model.layers.{}.mlp.down_proj",            hidden,       feed_forward},
    {Role::final_norm,        "output_norm",        "model.norm",                               hidden,       none},
    {Role::head,              "output",             "lm_head",                                  vocabulary,   hidden},
    {Role::rope_divisors,     "rope_freqs",         "rope_freqs",                               pairs,        none},

    {Role::router,         "blk.{}.ffn_gate_inp",       "model.layers.{}.mlp.gate",                    experts, hidden},
    {Role::expert_gate,    "blk.{}.ffn_gate_exps",      "model.layers.{}.mlp.experts.gate_proj",       expert,  hidden},
    {Role::expert_up,      "blk.{}.ffn_up_exps",        "model.layers.{}.mlp.experts.up_proj",         expert,  hidden},
    {Role::expert_gate_up, "blk.{}.ffn_gate_up_exps",   "model.layers.{}.mlp.experts.gate_up_proj",    fused,   hidden},
    {Role::expert_down,    "blk.{}.ffn_down_exps",      "model.layers.{}.mlp.experts.down_proj",       hidden,  expert},
    {Role::shared_router,  "blk.{}.ffn_gate_inp_shexp", "model.layers.{}.mlp.shared_expert_gate",      one,     hidden},
    {Role::shared_gate,    "blk.{}.ffn_gate_shexp",     "model.layers.{}.mlp.shared_expert.gate_proj", shared,  hidden},
    {Role::shared_up,      "blk.{}.ffn_up_shexp",       "model.layers.{}.mlp.shared_expert.up_proj",   shared,  hidden},
    {Role::shared_down,    "blk.{}.ffn_down_shexp",     "model.layers.{}.mlp.shared_expert.down_proj", hidden,  shared},

    {Role::delta_qkv,    "blk.{}.attn_qkv",    "model.layers.{}.linear_attn.in_proj_qkv",  channels,    hidden},
    {Role::delta_z,      "blk.{}.attn_gate",   "model.layers.{}.linear_attn.in_proj_z",    values,      hidden},
    {Role::delta_qkvz,   "blk.{}.ssm_in",      "model.layers.{}.linear_attn.in_proj_qkvz", qkvz,        hidden},
    {Role::delta_a,      "blk.{}.ssm_alpha",   "model.layers.{}.linear_attn.in_proj_a",    value_heads, hidden},
    {Role::delta_b,      "blk.{}.ssm_beta",    "model.layers.{}.linear_attn.in_proj_b",    value_heads, hidden},
    {Role::delta_ba,     "blk.{}.ssm_ba",      "model.layers.{}.linear_attn.in_proj_ba",   ba,          hidden},
    {Role::convolution,  "blk.{}.ssm_conv1d",  "model.layers.{}.linear_attn.conv1d",       channels,    taps},
    {Role::decay_rate,   "blk.{}.ssm_a",       "model.layers.{}.linear_attn.A_log",        value_heads, none},
    {Role::decay_bias,   "blk.{}.ssm_dt.bias", "model.layers.{}.linear_attn.dt_bias",      value_heads, none},
    {Role::delta_norm,   "blk.{}.ssm_norm",    "model.layers.{}.linear_attn.norm",         delta_head,  none},
    {Role::delta_output, "blk.{}.ssm_out",     "model.layers.{}.linear_attn.out_proj",     hidden,      values},
    {Role::hybrid_feed_forward_norm,
                 "blk.{}.post_attention_norm", "model.layers.{}.post_attention_layernorm", hidden,      none},

    {Role::mtp_input,          "blk.{}.nextn.eh_proj",          "mtp.fc",                    hidden, two_hidden},
    {Role::mtp_embedding_norm, "blk.{}.nextn.enorm",            "mtp.pre_fc_norm_embedding", hidden, none},
    {Role::mtp_hidden_norm,    "blk.{}.nextn.hnorm",            "mtp.pre_fc_norm_hidden",    hidden, none},
    {Role::mtp_final_norm,     "blk.{}.nextn.shared_head_norm", "mtp.norm",                  hidden, none},
});
// clang-format on

const Entry& entry(Role role) { return *std::ranges::find(table, role, &Entry::role); }

std::uint64_t length(Extent extent, const DeviceShape& shape) {
    const DeltaNetShape& delta_net = shape.delta_net;
    const std::array lengths{0,
                             1,
                             shape.width,
                             2 * shape.width,
                             shape.feed_forward,
                             shape.query_width(),
                             shape.query_width() + shape.gate_width(),
                             shape.kv_width(),
                             shape.vocabulary_rows,
                             shape.head_size,
                             shape.head_size / 2,
                             shape.experts.count,
                             shape.experts.feed_forward,
                             2 * shape.experts.feed_forward,
                             shape.experts.shared_feed_forward,
                             delta_net.channels(),
                             delta_net.value_width(),
                             delta_net.channels() + delta_net.value_width(),
                             delta_net.value_heads,
                             2 * delta_net.value_heads,
                             convolution_taps,
                             delta_net.head_size};
    return lengths.at(extent);
}

}  // namespace

std::string name_stem(Format format, Role role, int layer) {
    constexpr std::string_view any_layer = "model.layers.{}";
    const std::string_view pattern = format == Format::gguf ? entry(role).gguf : entry(role).safetensors;
    if (layer == folder_mtp_layer && pattern.starts_with(any_layer))
        return fmt::format("mtp.layers.0{}", pattern.substr(any_layer.size()));
    return fmt::format(fmt::runtime(pattern), layer);
}

std::string weight_name(Format format, Role role, int layer) {
    const bool is_whole = role == Role::decay_rate || role == Role::decay_bias;
    return name_stem(format, role, layer) + (is_whole ? "" : ".weight");
}

std::string weight_name(const Checkpoint& checkpoint, Role role, int layer) {
    std::string other = fmt::format(fmt::runtime(entry(role).other_safetensors), layer) + ".weight";
    return checkpoint.tensors.contains(other) ? other : weight_name(checkpoint.location.format, role, layer);
}

std::string bias_name(Format format, Role role, int layer) { return name_stem(format, role, layer) + ".bias"; }

std::string expert_stem(Role role, int layer, int index) {
    std::string stem = name_stem(Format::safetensors, role, layer);
    return stem.insert(stem.rfind('.'), fmt::format(".{}", index));
}

std::vector<std::uint64_t> weight_shape(Role role, const DeviceShape& shape) {
    const Entry& tensor = entry(role);
    if (tensor.columns == none) return {length(tensor.rows, shape)};
    std::vector lengths{length(tensor.rows, shape), length(tensor.columns, shape)};
    const bool is_stack = tensor.rows == expert || tensor.rows == fused || tensor.columns == expert;
    if (is_stack) lengths.insert(lengths.begin(), shape.experts.count);
    return lengths;
}

}  // namespace qwenrt
