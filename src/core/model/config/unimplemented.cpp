#include "core/model/config/unimplemented.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/base/fail.h"

namespace qwenrt {
namespace {

// Keys under the architecture's name that qwenrt reads, or that leave the arithmetic alone.
constexpr auto known_gguf_keys = std::to_array<std::string_view>({"block_count",
                                                                  "embedding_length",
                                                                  "feed_forward_length",
                                                                  "context_length",
                                                                  "vocab_size",
                                                                  "expert_count",
                                                                  "expert_used_count",
                                                                  "expert_feed_forward_length",
                                                                  "expert_shared_feed_forward_length",
                                                                  "expert_gating_func",
                                                                  "expert_weights_norm",
                                                                  "expert_weights_scale",
                                                                  "expert_group_count",
                                                                  "expert_group_used_count",
                                                                  "pooling_type",
                                                                  "classifier.output_labels",
                                                                  "tensor_data_layout",
                                                                  "use_parallel_residual",
                                                                  "attention.head_count",
                                                                  "attention.head_count_kv",
                                                                  "attention.key_length",
                                                                  "attention.value_length",
                                                                  "attention.layer_norm_rms_epsilon",
                                                                  "attention.layer_norm_epsilon",
                                                                  "attention.causal",
                                                                  "attention.sliding_window",
                                                                  "rope.freq_base",
                                                                  "rope.dimension_count",
                                                                  "rope.scale_linear",
                                                                  "rope.scaling.type",
                                                                  "rope.scaling.factor",
                                                                  "rope.scaling.original_context_length",
                                                                  "rope.scaling.attn_factor",
                                                                  "rope.scaling.finetuned",
                                                                  "rope.scaling.yarn_attn_factor",
                                                                  "rope.scaling.yarn_ext_factor",
                                                                  "rope.scaling.yarn_beta_fast",
                                                                  "rope.scaling.yarn_beta_slow",
                                                                  "rope.scaling.yarn_log_multiplier"});

// Likewise, in a hybrid.
constexpr auto hybrid_gguf_keys = std::to_array<std::string_view>({
    "full_attention_interval",
    "attention.recurrent_layers",
    "nextn_predict_layers",
    "rope.dimension_sections",
    "ssm.conv_kernel",
    "ssm.group_count",
    "ssm.inner_size",
    "ssm.state_size",
    "ssm.time_step_rank",
});

// Keys that turn on arithmetic which qwenrt lacks, unless they are 0 or false.
constexpr auto unimplemented_gguf_keys = std::to_array<std::string_view>({
    "attention.scale",
    "attention.output_scale",
    "attention.temperature_scale",
    "attention.temperature_length",
    "attention.clamp_kqv",
    "attention.max_alibi_bias",
    "attention.q_lora_rank",
    "attention.kv_lora_rank",
    "attention.shared_kv_layers",
    "attention.relative_buckets_count",
    "attn_logit_softcapping",
    "final_logit_softcapping",
    "logit_scale",
    "embedding_scale",
    "residual_scale",
    "rescale_every_n_layers",
    "activation_sparsity_scale",
    "swiglu_clamp_exp",
    "swin_norm",
    "full_attention_interval",
    "leading_dense_block_count",
    "rope.scaling.alpha",
    "rope.dimension_sections",
});

// Those of related families, whose own code a config.json may count on.
constexpr auto unimplemented_json_keys = std::to_array<NeutralSetting>({
    {"attn_logit_softcapping"},
    {"final_logit_softcapping"},
    {"clip_qkv"},
    {"alibi"},
    {"use_bidirectional_attention"},
    {"attention_multiplier"},
    {"query_pre_attn_scalar"},
    {"attention_chunk_size"},
    {"no_rope_layers"},
    {"scale_depth"},
    {"logit_scale", 1},
    {"logits_scaling", 1},
    {"embedding_multiplier", 1},
    {"residual_multiplier", 1},
    {"scale_emb", 1},
    {"rotary_pct", 1},
});

void require_neutral(const Settings& settings, const NeutralSetting& setting) {
    if (settings.departs_from(setting))
        settings.reject(ErrorCode::unsupported, setting.key, "qwenrt does not implement it");
}

}  // namespace

void require_flag(const Settings& settings, const std::string& key, bool implemented) {
    if (settings.flag(key).value_or(implemented) != implemented) {
        settings.reject(ErrorCode::unsupported, key, fmt::format("qwenrt implements only {}", implemented));
    }
}

void require_number(const Settings& settings, const std::string& key, double implemented) {
    constexpr double any = std::numeric_limits<double>::infinity();
    if (settings.number(key, -any, any).value_or(implemented) != implemented) {
        settings.reject(ErrorCode::unsupported, key, fmt::format("qwenrt implements only {:g} there", implemented));
    }
}

void reject_unimplemented_json(const Settings& settings, const Architecture& architecture) {
    for (const char* key : {"hidden_act", "output_gate_type"}) {
        if (const auto activation = settings.word(key); activation && activation != "silu" && activation != "swish")
            settings.reject(ErrorCode::unsupported, key, "qwenrt implements only silu");
    }
    for (const char* key : {"mlp_bias", "rope_interleaved", "use_mrope", "use_cla", "use_mla"})
        require_flag(settings, key, false);
    for (const char* key : {"is_causal", "use_rotary_pos_emb"}) require_flag(settings, key, true);
    for (const NeutralSetting& setting : unimplemented_json_keys) require_neutral(settings, setting);
    if (architecture.attention_bias == AttentionBias::none) require_flag(settings, "attention_bias", false);
    require_flag(settings, "attn_output_gate", architecture.is_hybrid());
    require_flag(settings, "use_qk_norm", architecture.qk_norm != QkNorm::none);
    if (settings.word("norm_type").value_or("rms").find("rms") == std::string::npos) {
        settings.reject(ErrorCode::unsupported, "norm_type", "qwenrt implements only RMSNorm");
    }
}

void check_gguf_keys(const Settings& settings, const std::string& prefix, Config& config) {
    require_number(settings, prefix + "attention.value_length", config.shape.head_size);
    require_number(settings, prefix + "rope.dimension_count", config.rotary_size);
    require_flag(settings, prefix + "attention.causal", true);
    for (const std::string& key : settings.keys_after(prefix)) {
        if (config.architecture->is_hybrid() && std::ranges::count(hybrid_gguf_keys, key) > 0) continue;
        if (std::ranges::count(unimplemented_gguf_keys, key) > 0) {
            require_neutral(settings, {prefix + key});
        } else if (std::ranges::count(known_gguf_keys, key) == 0) {
            config.warnings.push_back(fmt::format("{}: qwenrt does not know the key {}, and ignores it",
                                                  settings.source(), excerpt(prefix + key)));
        }
    }
}

}  // namespace qwenrt
