#include "core/model/config/config.h"

#include <algorithm>
#include <limits>

#include "core/base/fail.h"
#include "core/model/config/adapters.h"
#include "core/model/config/experts.h"
#include "core/model/config/hybrid.h"
#include "core/model/config/unimplemented.h"
#include "core/model/weights/tensor_table.h"
#include "tokenizer/vocabulary.h"

namespace qwenrt {
namespace {

constexpr int max_layers = 1024;
constexpr int max_width = 1 << 18;
constexpr int max_vocabulary_rows = Vocabulary::max_tokens;

struct ShapeKeys {
    std::string layers, width, feed_forward, heads, kv_heads, head_size, context;
};

const Architecture* find_architecture(const Settings& settings, std::string_view key,
                                      std::string_view Architecture::*name) {
    const std::string word = settings.required_word(key);
    const auto* found = std::ranges::find_if(architectures, [&](const Architecture& known) {
        // Qwen3.5 has another name where it was saved without its vision model.
        return word == known.*name || (known.hybrid == Hybrid::qwen35 && word == fmt::format("{}_text", known.*name));
    });
    if (found != architectures.end()) return found;
    std::string names;
    for (const Architecture& known : architectures)
        names += fmt::format("{}{}", names.empty() ? "" : ", ", known.*name);
    settings.reject(ErrorCode::unsupported, key, "qwenrt runs only these architectures: " + names);
}

void read_shape(const Settings& settings, const ShapeKeys& keys, Config& config, int default_head_size = 0) {
    DeviceShape& shape = config.shape;
    shape.qk_norm = config.architecture->qk_norm;
    shape.layers = settings.required_integer(keys.layers, 1, max_layers);
    config.is_recurrent.resize(shape.layers);
    shape.width = read_width(settings, keys.width);
    if (!config.architecture->is_hybrid() || config.architecture->experts == Experts::none)
        shape.feed_forward = read_width(settings, keys.feed_forward);
    shape.heads = settings.required_integer(keys.heads, 1, max_heads);
    shape.kv_heads = settings.integer(keys.kv_heads, 1, max_heads).value_or(shape.heads);
    if (shape.heads % shape.kv_heads != 0) {
        settings.reject(ErrorCode::bad_file, keys.kv_heads, fmt::format("it must divide the {} heads", shape.heads));
    }
    shape.head_size = settings.integer(keys.head_size, 1, max_width)
                          .value_or(default_head_size > 0 ? default_head_size : shape.width / shape.heads);
    if (shape.head_size == 0 || shape.head_size % 32 != 0 || shape.head_size > max_head_size) {
        fail(ErrorCode::unsupported, "{}: the head size is {}, but qwenrt needs a multiple of 32 up to {}",
             settings.source(), shape.head_size, max_head_size);
    }
    config.rotary_size = shape.head_size;
    config.trained_context =
        std::min(settings.required_integer(keys.context, 1, std::numeric_limits<int>::max()), max_context);
}

std::optional<AttentionWindow> read_window(const Settings& settings, const std::string& key, WindowKind kind,
                                           int otherwise = 0) {
    const int tokens = settings.integer(key, 0, std::numeric_limits<int>::max()).value_or(otherwise);
    return tokens > 0 ? std::optional(AttentionWindow{tokens, key, kind}) : std::nullopt;
}

bool has_sliding_layer(const Settings& settings, SlidingLayers which, int layers) {
    if (which == SlidingLayers::none) return false;
    const std::vector<std::string>& types = settings.texts("layer_types");
    const auto sliding = std::ranges::count(types, "sliding_attention");
    if (sliding + std::ranges::count(types, "full_attention") != std::ssize(types)) {
        settings.reject(ErrorCode::unsupported, "layer_types", "it may hold only full_attention and sliding_attention");
    }
    if (!settings.flag("use_sliding_window").value_or(false) || settings.is_null("sliding_window")) return false;
    if (which == SlidingLayers::any) return true;
    return types.empty() ? settings.integer("max_window_layers", 0, 1 << 30).value_or(28) < layers : sliding > 0;
}

// A default stands in for a key that is left out. Here a null would hide a value that was lost.
void reject_nulls(const Settings& settings) {
    for (const char* key : {"rms_norm_eps", "rope_theta", "rope_parameters.rope_theta", "rope_scaling.rope_theta"}) {
        if (settings.is_null(key))
            fail(ErrorCode::bad_file, "{}: \"{}\" is null, but it must be a number", settings.source(), key);
    }
}

// Defaults are transformers'.
Config read_json_config(const Checkpoint& checkpoint) {
    const Settings& settings = checkpoint.settings;
    Config config{.architecture = find_architecture(settings, "model_type", &Architecture::model_type)};
    reject_unimplemented_json(settings, *config.architecture);
    reject_nulls(settings);
    config.packing = read_packing(checkpoint);
    read_shape(settings,
               {"num_hidden_layers", "hidden_size", "intermediate_size", "num_attention_heads", "num_key_value_heads",
                "head_dim", "max_position_embeddings"},
               config, config.architecture->head_size);
    read_json_experts(settings, config);
    read_json_hybrid(checkpoint, config);
    config.shape.vocabulary_rows = settings.required_integer("vocab_size", 1, max_vocabulary_rows);
    config.norm_epsilon =
        static_cast<float>(settings.number("rms_norm_eps", 0, 1).value_or(config.architecture->norm_epsilon));
    config.rope =
        read_json_rope(settings, *config.architecture, config.trained_context, config.shape.head_size, config.warnings);
    config.window = has_sliding_layer(settings, config.architecture->sliding_layers, config.shape.layers)
                        ? read_window(settings, "sliding_window", WindowKind::sliding, 4096)
                        : read_window(settings, "dual_chunk_attention_config.original_max_position_embeddings",
                                      WindowKind::dual_chunk);
    const bool always_biased = config.architecture->attention_bias == AttentionBias::qkv;
    config.output_bias = !always_biased && settings.flag("attention_bias").value_or(false);
    config.qkv_bias = always_biased || config.output_bias;
    const auto is_stored = [&](Role role) {
        return checkpoint.tensors.contains(weight_name(Format::safetensors, role));
    };
    config.tied_head =
        settings.flag("tie_word_embeddings").value_or(true) && !(is_stored(Role::embedding) && is_stored(Role::head));
    return config;
}

int gguf_vocabulary_rows(const Checkpoint& checkpoint) {
    const StoredTensor& embedding = find_tensor(checkpoint, weight_name(Format::gguf, Role::embedding));
    const std::uint64_t rows = embedding.shape.empty() ? 0 : embedding.shape.front();
    if (rows == 0 || rows > max_vocabulary_rows) {
        reject_tensor(embedding, fmt::format("has {} rows, but needs from 1 to {}", rows, max_vocabulary_rows));
    }
    return static_cast<int>(rows);
}

Config read_gguf_config(const Checkpoint& checkpoint) {
    const Settings& settings = checkpoint.settings;
    if (settings.word("general.type") == "adapter") {
        settings.reject(ErrorCode::unsupported, "general.type", "-m takes a whole model; give an adapter to --lora");
    }
    Config config{.architecture = find_architecture(settings, "general.architecture", &Architecture::name)};
    config.shape.vocabulary_rows = gguf_vocabulary_rows(checkpoint);
    const std::string prefix = fmt::format("{}.", config.architecture->name);
    const std::string attention = prefix + "attention.";
    read_shape(
        settings,
        {prefix + "block_count", prefix + "embedding_length", prefix + "feed_forward_length", attention + "head_count",
         attention + "head_count_kv", attention + "key_length", prefix + "context_length"},
        config);
    read_gguf_experts(settings, prefix, config);
    read_gguf_hybrid(checkpoint, prefix, config);
    check_gguf_keys(settings, prefix, config);
    config.norm_epsilon = static_cast<float>(settings.required_number(attention + "layer_norm_rms_epsilon", 0, 1));
    config.rope = read_gguf_rope(settings, prefix, config.trained_context);
    config.window = read_window(settings, attention + "sliding_window", WindowKind::sliding);
    const AttentionBias bias = config.architecture->attention_bias;
    const auto has_bias = [&](Role role) {
        return bias == AttentionBias::optional && checkpoint.tensors.contains(bias_name(Format::gguf, role, 0));
    };
    config.qkv_bias = bias == AttentionBias::qkv || has_bias(Role::query);
    config.output_bias = has_bias(Role::output);
    config.tied_head = !checkpoint.tensors.contains(weight_name(Format::gguf, Role::head));
    return config;
}

// A model that pools needs no head for logits, and the larger ones are saved without.
void read_pooling(const Checkpoint& checkpoint, Config& config) {
    const Format format = checkpoint.location.format;
    config.pooling = format == Format::gguf ? read_gguf_pooling(checkpoint.settings)
                                            : read_folder_pooling(checkpoint.location.folder);
    const bool stores_head = checkpoint.tensors.contains(weight_name(format, Role::head)) ||
                             checkpoint.tensors.contains(name_stem(format, Role::head, 0) + ".qweight");
    if (config.pooling.type == PoolingType::none || stores_head) return;
    config.has_head = config.tied_head && !checkpoint.tensors.contains(classifier_name(format));
    config.tied_head = true;
}

int stretched_context(const RopeConfig& rope) {
    return static_cast<int>(std::clamp<double>(rope.factor * rope.original_context, 1, max_context));
}

void apply_rope_options(const Checkpoint& checkpoint, const RopeOptions& options, Config& config) {
    if (config.rope.scaling == Stretch::llama3 ||
        checkpoint.tensors.contains(weight_name(Format::gguf, Role::rope_divisors))) {
        fail(ErrorCode::invalid_argument, "{} has llama3 RoPE scaling, which cannot be changed; drop the RoPE options",
             checkpoint.name());
    }
    const int original = config.rope.original_context > 0 ? config.rope.original_context : config.trained_context;
    config.rope = with_options(config.rope, options, original);
    if (options.scaling || options.factor || options.original_context) {
        config.trained_context = config.rope.scaling == Stretch::none ? original : stretched_context(config.rope);
    }
}

}  // namespace

int read_width(const Settings& settings, const std::string& key) {
    const int width = settings.required_integer(key, 1, max_width);
    if (width % 32 != 0) settings.reject(ErrorCode::unsupported, key, "qwenrt needs a multiple of 32");
    return width;
}

Config read_config(const Checkpoint& checkpoint) {
    Config config =
        checkpoint.location.format == Format::gguf ? read_gguf_config(checkpoint) : read_json_config(checkpoint);
    read_pooling(checkpoint, config);
    // Qwen's instructions for YaRN leave max_position_embeddings as it was.
    if (config.rope.scaling == Stretch::yarn) {
        config.trained_context = std::max(config.trained_context, stretched_context(config.rope));
    }
    return config;
}

Config read_config(const Checkpoint& checkpoint, const ModelOptions& options) {
    Config config = read_config(checkpoint);
    if (options.rope != RopeOptions{}) apply_rope_options(checkpoint, options.rope, config);
    config.uses_mtp = config.uses_mtp && options.speculate && options.draft_model.empty();
    add_adapters(options.lora, config);
    return config;
}

}  // namespace qwenrt
