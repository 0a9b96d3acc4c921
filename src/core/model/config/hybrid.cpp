#include "core/model/config/hybrid.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/model/config/unimplemented.h"
#include "core/model/weights/tensor_table.h"

namespace qwenrt {
namespace {

struct DeltaNetKeys {
    std::string key_heads, value_heads, head_size, taps;
};

void read_delta_net(const Settings& settings, const DeltaNetKeys& keys, DeltaNetShape& shape) {
    shape.key_heads = settings.required_integer(keys.key_heads, 1, max_heads);
    shape.value_heads = settings.required_integer(keys.value_heads, 1, max_heads);
    if (shape.value_heads % shape.key_heads != 0) {
        settings.reject(ErrorCode::bad_file, keys.key_heads,
                        fmt::format("it must divide the {} value heads", shape.value_heads));
    }
    shape.head_size = read_width(settings, keys.head_size);
    if (max_delta_head_size % shape.head_size != 0)
        settings.reject(ErrorCode::unsupported, keys.head_size, "qwenrt needs 32, 64 or 128");
    require_number(settings, keys.taps, convolution_taps);
}

// `key` is the setting that `is_recurrent` comes from.
void set_layers(const Settings& settings, const std::string& key, std::vector<bool> is_recurrent, Config& config) {
    DeviceShape& shape = config.shape;
    shape.gates_attention = true;
    shape.delta_net.layers = static_cast<int>(std::ranges::count(is_recurrent, true));
    shape.layers = static_cast<int>(is_recurrent.size()) - shape.delta_net.layers;
    if (shape.layers == 0) settings.reject(ErrorCode::unsupported, key, "qwenrt needs a layer with attention");
    config.is_recurrent = std::move(is_recurrent);
}

void read_interval(const Settings& settings, const std::string& key, Config& config) {
    const int interval = settings.integer(key, 1, 1 << 30).value_or(4);
    set_layers(settings, key, recurrent_layers(config.shape.layers, interval), config);
}

void require_each_layer(const Settings& settings, const std::string& key, std::size_t items, int layers) {
    if (std::cmp_not_equal(items, layers))
        settings.reject(ErrorCode::bad_file, key, fmt::format("it has {} items for {} layers", items, layers));
}

void read_layer_types(const Settings& settings, Config& config) {
    const std::string key = "layer_types";
    if (!settings.has(key)) return read_interval(settings, "full_attention_interval", config);
    std::vector<bool> is_recurrent;
    for (const std::string& type : settings.texts(key)) {
        is_recurrent.push_back(type == "linear_attention");
        if (!is_recurrent.back() && type != "full_attention")
            settings.reject(ErrorCode::unsupported, key, "it may hold only full_attention and linear_attention");
    }
    require_each_layer(settings, key, is_recurrent.size(), config.shape.layers);
    set_layers(settings, key, std::move(is_recurrent), config);
}

// GGUF counts MTP's layers among the blocks. Returns how many they are.
int read_gguf_layers(const Settings& settings, const std::string& prefix, Config& config) {
    const int blocks = config.shape.layers;
    const int mtp_layers = settings.integer(prefix + "nextn_predict_layers", 0, blocks - 1).value_or(0);
    config.shape.layers -= mtp_layers;
    if (const std::string key = prefix + "attention.recurrent_layers"; settings.has(key)) {
        const std::vector<int> flags = settings.integers(key);
        require_each_layer(settings, key, flags.size(), blocks);
        set_layers(settings, key, {flags.begin(), flags.end() - mtp_layers}, config);
    } else {
        read_interval(settings, prefix + "full_attention_interval", config);
    }
    return mtp_layers;
}

void set_rotary_size(const Settings& settings, const std::string& key, int size, Config& config) {
    if (size == 0 || size % 2 != 0) settings.reject(ErrorCode::unsupported, key, "RoPE must turn whole pairs");
    config.rotary_size = size;
}

void read_mtp(const Checkpoint& checkpoint, int layers, Config& config) {
    const Format format = checkpoint.location.format;
    config.mtp_layers = layers;
    if (!checkpoint.tensors.contains(weight_name(format, Role::mtp_input, config.shape.mixers()))) return;
    config.uses_mtp = layers > 0;
    if (checkpoint.tensors.contains(weight_name(format, Role::attention_norm, 0))) return;
    fail(ErrorCode::unsupported, "{} holds only the MTP block of a model; give the whole model's file",
         checkpoint.name());
}

}  // namespace

std::vector<bool> recurrent_layers(int layers, int interval) {
    std::vector<bool> is_recurrent(layers);
    for (int layer = 0; layer < layers; ++layer) is_recurrent[layer] = (layer + 1) % interval != 0;
    return is_recurrent;
}

void read_json_hybrid(const Checkpoint& checkpoint, Config& config) {
    if (!config.architecture->is_hybrid()) return;
    const Settings& settings = checkpoint.settings;
    DeltaNetShape& shape = config.shape.delta_net;
    read_delta_net(settings,
                   {"linear_num_key_heads", "linear_num_value_heads", "linear_key_head_dim", "linear_conv_kernel_dim"},
                   shape);
    require_number(settings, "linear_value_head_dim", shape.head_size);
    // A folder takes GGUF's order, so that both give the same logits. Packed weights' columns cannot move.
    shape.tiles_key_heads = config.architecture->hybrid == Hybrid::qwen35 && !config.packing;
    read_layer_types(settings, config);

    config.rotary_size = config.shape.head_size / 4;
    for (const char* place : {"", "rope_parameters.", "rope_scaling."}) {
        const std::string key = fmt::format("{}partial_rotary_factor", place);
        if (const auto share = settings.number(key, 0, 1))
            set_rotary_size(settings, key, static_cast<int>(*share * config.shape.head_size), config);
    }
    // Qwen3-Next has the block, but not the setting.
    read_mtp(checkpoint, std::max(1, settings.integer("mtp_num_hidden_layers", 0, 1 << 10).value_or(0)), config);
}

void read_gguf_hybrid(const Checkpoint& checkpoint, const std::string& prefix, Config& config) {
    if (!config.architecture->is_hybrid()) return;
    const Settings& settings = checkpoint.settings;
    DeltaNetShape& shape = config.shape.delta_net;
    const std::string ssm = prefix + "ssm.";
    read_delta_net(settings, {ssm + "group_count", ssm + "time_step_rank", ssm + "state_size", ssm + "conv_kernel"},
                   shape);
    require_number(settings, ssm + "inner_size", shape.value_width());
    shape.tiles_key_heads = config.architecture->hybrid == Hybrid::qwen35;

    const std::string key = prefix + "rope.dimension_count";
    set_rotary_size(settings, key, settings.required_integer(key, 1, config.shape.head_size), config);
    read_mtp(checkpoint, read_gguf_layers(settings, prefix, config), config);
}

}  // namespace qwenrt
