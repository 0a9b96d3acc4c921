#include "core/model/config/experts.h"

#include "core/base/fail.h"
#include "core/model/config/unimplemented.h"

namespace qwenrt {
namespace {

constexpr int max_experts = 1024;

void read_counts(const Settings& settings, const std::string& count_key, const std::string& used_key,
                 ExpertShape& experts) {
    experts.count = settings.required_integer(count_key, 1, max_experts);
    experts.used = settings.required_integer(used_key, 1, experts.count);
}

}  // namespace

void read_json_experts(const Settings& settings, Config& config) {
    const Architecture& architecture = *config.architecture;
    if (architecture.experts == Experts::none) return;
    for (const NeutralSetting& dense_layers : {NeutralSetting{"mlp_only_layers"}, {"decoder_sparse_step", 1}}) {
        if (!settings.departs_from(dense_layers)) continue;
        settings.reject(ErrorCode::unsupported, dense_layers.key, "qwenrt needs experts in every layer");
    }
    if (architecture.attention_bias == AttentionBias::qkv) require_flag(settings, "qkv_bias", true);

    ExpertShape& experts = config.shape.experts;
    const bool is_local = settings.has("num_local_experts") && !settings.has("num_experts");
    read_counts(settings, is_local ? "num_local_experts" : "num_experts", "num_experts_per_tok", experts);
    experts.feed_forward = read_width(settings, "moe_intermediate_size");
    if (architecture.experts == Experts::routed_and_shared) {
        experts.shared_feed_forward = read_width(settings, "shared_expert_intermediate_size");
    } else {
        require_number(settings, "shared_expert_intermediate_size", 0);
    }
    if (architecture.hybrid == Hybrid::qwen35) require_flag(settings, "norm_topk_prob", true);
    config.normalizes_experts = settings.flag("norm_topk_prob").value_or(architecture.is_hybrid());
}

void read_gguf_experts(const Settings& settings, const std::string& prefix, Config& config) {
    const Architecture& architecture = *config.architecture;
    const auto key = [&](std::string_view name) { return fmt::format("{}expert_{}", prefix, name); };
    if (architecture.experts == Experts::none) return require_number(settings, key("count"), 0);
    constexpr int softmax = 1;
    require_number(settings, key("gating_func"), softmax);
    // For these two, 0 too means that they do nothing.
    for (const std::string& factor : {key("weights_scale"), key("group_count")}) {
        if (settings.departs_from({factor})) require_number(settings, factor, 1);
    }
    config.normalizes_experts = architecture.gguf_normalizes_experts;
    require_flag(settings, key("weights_norm"), config.normalizes_experts);

    ExpertShape& experts = config.shape.experts;
    read_counts(settings, key("count"), key("used_count"), experts);
    // Early files give only one length: the shared expert's, which was also that of a row's other experts together.
    const int together = config.shape.feed_forward;
    const bool is_early =
        together > 0 && !settings.has(key("feed_forward_length")) && together % (32 * experts.used) == 0;
    experts.feed_forward = is_early ? together / experts.used : read_width(settings, key("feed_forward_length"));
    if (architecture.experts != Experts::routed_and_shared) return;
    const std::string shared = key("shared_feed_forward_length");
    experts.shared_feed_forward = settings.has(shared) || together == 0 ? read_width(settings, shared) : together;
}

}  // namespace qwenrt
