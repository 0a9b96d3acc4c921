#include "core/quantize/metadata.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/model/config/generation_defaults.h"
#include "core/model/config/hybrid.h"
#include "core/model/loading/model_info.h"
#include "core/model/weights/recipe.h"

namespace qwenrt {
namespace {

constexpr std::uint32_t block_layout_version = 2;

bool describes_storage(std::string_view key) {
    return key.starts_with("split.") || key == "general.alignment" || key == "general.file_type" ||
           key == "general.quantization_version";
}

// They count the MTP blocks, of which only the first is written.
bool describes_hybrid_layers(std::string_view key) {
    return key.ends_with(".block_count") || key.ends_with(".nextn_predict_layers") ||
           key.ends_with(".full_attention_interval") || key.ends_with(".attention.recurrent_layers");
}

void copy_keys(GgufHeader& header, const std::filesystem::path& path, const Config& config) {
    const File file(path);
    for (const GgufRecord& record : read_gguf_file(path).records) {
        if (config.architecture->is_hybrid() && describes_hybrid_layers(record.key)) continue;
        if (!describes_storage(record.key)) header.add_record(file.read_up_to(record.offset, record.bytes));
    }
}

[[noreturn]] void refuse_setting(const Checkpoint& checkpoint, std::string_view setting) {
    fail(ErrorCode::unsupported, "{}: GGUF cannot hold {}; load the folder with --quantize instead",
         checkpoint.settings.source(), setting);
}

void add_layers(GgufHeader& header, const std::string& prefix, const Config& config) {
    header.add<std::uint32_t>(prefix + "block_count", config.shape.mixers() + (config.uses_mtp ? 1 : 0));
    if (config.uses_mtp) header.add<std::uint32_t>(prefix + "nextn_predict_layers", 1);
    if (!config.architecture->is_hybrid()) return;
    std::vector<bool> is_recurrent = config.is_recurrent;
    const int interval = static_cast<int>(std::ranges::find(is_recurrent, false) - is_recurrent.begin()) + 1;
    header.add<std::uint32_t>(prefix + "full_attention_interval", interval);
    if (is_recurrent == recurrent_layers(config.shape.mixers(), interval)) return;
    if (config.uses_mtp) is_recurrent.push_back(false);
    header.add<std::vector<bool>>(prefix + "attention.recurrent_layers", is_recurrent);
}

void add_shape(GgufHeader& header, const std::string& prefix, const Config& config) {
    const DeviceShape& shape = config.shape;
    for (const auto& [key, value] : std::initializer_list<std::pair<const char*, int>>{
             {"context_length", config.trained_context},
             {"embedding_length", shape.width},
             {"feed_forward_length", shape.feed_forward},
             {"vocab_size", shape.vocabulary_rows},
             {"attention.head_count", shape.heads},
             {"attention.head_count_kv", shape.kv_heads},
             {"attention.key_length", shape.head_size},
             {"attention.value_length", shape.head_size},
             {"rope.dimension_count", config.rotary_size},
             {"ssm.conv_kernel", shape.delta_net.head_size > 0 ? convolution_taps : 0},
             {"ssm.state_size", shape.delta_net.head_size},
             {"ssm.group_count", shape.delta_net.key_heads},
             {"ssm.time_step_rank", shape.delta_net.value_heads},
             {"ssm.inner_size", shape.delta_net.value_width()},
         }) {
        if (value > 0) header.add<std::uint32_t>(prefix + key, value);
    }
    header.add<float>(prefix + "attention.layer_norm_rms_epsilon", config.norm_epsilon);
    if (config.window) header.add<std::uint32_t>(prefix + "attention.sliding_window", config.window->tokens);
}

void add_experts(GgufHeader& header, const std::string& prefix, const Checkpoint& checkpoint, const Config& config) {
    const ExpertShape& experts = config.shape.experts;
    if (experts.count == 0) return;
    if (config.normalizes_experts != config.architecture->gguf_normalizes_experts) {
        refuse_setting(checkpoint, fmt::format("\"norm_topk_prob\": {} for {}", config.normalizes_experts,
                                               config.architecture->name));
    }
    header.add<std::uint32_t>(prefix + "expert_count", experts.count);
    header.add<std::uint32_t>(prefix + "expert_used_count", experts.used);
    header.add<std::uint32_t>(prefix + "expert_feed_forward_length", experts.feed_forward);
    if (experts.has_shared())
        header.add<std::uint32_t>(prefix + "expert_shared_feed_forward_length", experts.shared_feed_forward);
}

// llama3 scaling becomes a tensor.
void add_rope(GgufHeader& header, const std::string& prefix, const Checkpoint& checkpoint, const Config& config) {
    const RopeConfig& rope = config.rope;
    if (!rope.round_ramp) refuse_setting(checkpoint, "YaRN with \"truncate\": false");
    if (rope.scaling == Stretch::llama3 && config.architecture->name != "llama") {
        refuse_setting(checkpoint, fmt::format("llama3 RoPE scaling for {}", config.architecture->name));
    }
    header.add<float>(prefix + "rope.freq_base", static_cast<float>(rope.base));
    if (config.architecture->hybrid == Hybrid::qwen35) {
        // The pairs take turns among an image's three positions. llama.cpp would not turn one that is left over.
        const int pairs = config.rotary_size / 2;
        header.add<std::vector<std::int32_t>>(prefix + "rope.dimension_sections",
                                              {(pairs + 2) / 3, (pairs + 1) / 3, pairs / 3, 0});
    }
    if (rope.scaling != Stretch::linear && rope.scaling != Stretch::yarn) return;

    const std::string section = prefix + "rope.scaling.";
    header.add<std::string>(section + "type", rope.scaling == Stretch::yarn ? "yarn" : "linear");
    header.add<float>(section + "factor", static_cast<float>(rope.factor));
    header.add<std::uint32_t>(section + "original_context_length", rope.original_context);
    if (rope.scaling == Stretch::yarn) {
        header.add<float>(section + "yarn_beta_fast", static_cast<float>(rope.fast_turns));
        header.add<float>(section + "yarn_beta_slow", static_cast<float>(rope.slow_turns));
        header.add<float>(section + "attn_factor", extra_magnitude(rope));
    }
}

void add_sampling(GgufHeader& header, const Sampling& sampling) {
    header.add<float>("general.sampling.temp", sampling.temperature.value());
    header.add<std::int32_t>("general.sampling.top_k", sampling.top_k.value());
    header.add<float>("general.sampling.top_p", sampling.top_p.value());
    header.add<float>("general.sampling.min_p", sampling.min_p.value());
    header.add<float>("general.sampling.penalty_repeat", sampling.repeat_penalty.value());
    if (sampling.presence_penalty) header.add<float>(gguf_presence_key, *sampling.presence_penalty);
    if (sampling.frequency_penalty) header.add<float>(gguf_frequency_key, *sampling.frequency_penalty);
}

void add_answer_ends(GgufHeader& header, const ModelInfo& info) {
    if (!info.stop.empty()) header.add<std::vector<std::string>>(gguf_stop_key, info.stop);
    if (info.max_tokens) header.add<std::int32_t>(gguf_max_tokens_key, *info.max_tokens);
}

// What llama.cpp needs too. A GGUF input keeps the keys that it has.
void add_pooling(GgufHeader& header, const Checkpoint& checkpoint, const Config& config) {
    const auto& [type, objection, labels] = config.pooling;
    const bool is_gguf = checkpoint.location.format == Format::gguf;
    const std::string prefix = fmt::format("{}.", config.architecture->name);
    if (type == PoolingType::none || (is_gguf && checkpoint.settings.has(prefix + "pooling_type"))) return;
    if (type == PoolingType::other)
        fail(ErrorCode::unsupported, "GGUF cannot hold this model's pooling: {}", objection);
    header.add<std::uint32_t>(prefix + "pooling_type", static_cast<std::uint32_t>(type));
    if (type != PoolingType::rank) return;
    if (const std::string key = prefix + "classifier.output_labels"; !checkpoint.settings.has(key))
        header.add<std::vector<std::string>>(key, {"yes", "no"});
    if (!checkpoint.settings.has(rerank_template_key)) {
        header.add<std::string>(rerank_template_key, fmt::format("{}{} {{document}}{}", rerank_opening,
                                                                 rerank_question({}, "{query}"), rerank_closing));
    }
}

}  // namespace

void add_metadata(GgufHeader& header, const Checkpoint& checkpoint, const Config& config, const Weights& weights,
                  Quantize type, const LogCallback& on_log) {
    const std::string prefix = fmt::format("{}.", config.architecture->name);
    if (checkpoint.location.format == Format::gguf) {
        copy_keys(header, checkpoint.settings.source(), config);
        if (config.architecture->is_hybrid()) add_layers(header, prefix, config);
        const auto& ollama = checkpoint.location.ollama;
        if (on_log && ollama &&
            !(ollama->system.empty() && ollama->parameters.empty() && ollama->go_template.empty())) {
            on_log(LogLevel::warning,
                   "the GGUF file will not have the SYSTEM, TEMPLATE and PARAMETERs of Ollama's model");
        }
    } else {
        const ModelInfo info = describe_model(checkpoint, config, weights);
        header.add<std::string>("general.architecture", info.architecture);
        header.add<std::string>("general.name", info.name);
        add_sampling(header, info.sampling);
        add_answer_ends(header, info);
        add_layers(header, prefix, config);
        add_shape(header, prefix, config);
        add_experts(header, prefix, checkpoint, config);
        add_rope(header, prefix, checkpoint, config);
        add_vocabulary(header, checkpoint.location.folder, config.shape.vocabulary_rows, on_log);
    }
    add_pooling(header, checkpoint, config);
    header.add<std::uint32_t>("general.file_type", gguf_file_type(type));
    header.add<std::uint32_t>("general.quantization_version", block_layout_version);
}

}  // namespace qwenrt
