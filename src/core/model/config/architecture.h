// What tells one architecture from another.
#pragma once

#include <array>
#include <string_view>

#include "core/backend/backend.h"
#include "qwenrt/model.h"

namespace qwenrt {

enum class AttentionBias {
    qkv,       // on queries, keys and values, always
    optional,  // on those and on the output, where the model says so
};

struct Architecture {
    std::string_view name;        // GGUF's general.architecture
    std::string_view model_type;  // config.json's
    AttentionBias attention_bias = AttentionBias::optional;
    QkNorm qk_norm = QkNorm::none;
    bool gguf_pairs_rows = false;     // GGUF files put the two rows that RoPE rotates together side by side
    bool has_sliding_window = false;  // config.json may turn one on
    bool has_rope_alpha = false;      // "dynamic" RoPE scaling with an alpha stands for a larger base
    double norm_epsilon = 1e-6;       // where config.json has none
    int head_size = 0;                // likewise; 0 is the width over the heads
    Sampling sampling;                // the makers' advice, for a model that carries none
};

inline constexpr auto architectures = std::to_array<Architecture>({
    {.name = "qwen2",
     .model_type = "qwen2",
     .attention_bias = AttentionBias::qkv,
     .has_sliding_window = true,
     .sampling = {.temperature = 0.7F, .top_k = 20, .top_p = 0.8F, .min_p = 0, .repeat_penalty = 1.05F}},
    {.name = "qwen3",
     .model_type = "qwen3",
     .qk_norm = QkNorm::before_rope,
     .has_sliding_window = true,
     .head_size = 128,
     .sampling = {.temperature = 0.6F, .top_k = 20, .top_p = 0.95F, .min_p = 0, .repeat_penalty = 1}},
    {.name = "hunyuan-dense",
     .model_type = "hunyuan_v1_dense",
     .qk_norm = QkNorm::after_rope,
     .has_rope_alpha = true,
     .norm_epsilon = 1e-5,
     .sampling = {.temperature = 0.7F, .top_k = 20, .top_p = 0.6F, .min_p = 0, .repeat_penalty = 1.05F}},
    {.name = "llama",
     .model_type = "llama",
     .gguf_pairs_rows = true,
     .sampling = {.temperature = 0, .top_k = 50, .top_p = 1, .min_p = 0, .repeat_penalty = 1}},
});

}  // namespace qwenrt
