// What tells one architecture from another.
#pragma once

#include <array>
#include <string_view>

#include "core/backend/backend.h"
#include "qwenrt/model.h"

namespace qwenrt {

enum class AttentionBias {
    none,
    qkv,       // on queries, keys and values, always
    optional,  // on those and on the output, where the model says so
};

// The layers that "use_sliding_window" in config.json applies to.
enum class SlidingLayers {
    none,
    late,  // those that "layer_types" marks, or else those from "max_window_layers" on
    any,   // the first already, so it always matters
};

enum class Experts {
    none,
    routed,
    routed_and_shared,
};

// A hybrid has Gated DeltaNet in most layers. Its attention has gates, its RoPE turns only a part of each head, and its
// folders store norms' weights less 1.
enum class Hybrid {
    none,
    next,    // DeltaNet's inputs come from two matrices, each sorted by key head
    qwen35,  // from four; GGUF files tile the key heads, and RoPE has sections for images
};

inline constexpr Sampling qwen2_sampling{
    .temperature = 0.7F, .top_k = 20, .top_p = 0.8F, .min_p = 0, .repeat_penalty = 1.05F};
inline constexpr Sampling qwen3_sampling{
    .temperature = 0.6F, .top_k = 20, .top_p = 0.95F, .min_p = 0, .repeat_penalty = 1};
inline constexpr Sampling qwen35_sampling{
    .temperature = 1, .top_k = 20, .top_p = 0.95F, .min_p = 0, .repeat_penalty = 1};

struct Architecture {
    std::string_view name;        // GGUF's general.architecture
    std::string_view model_type;  // config.json's
    Hybrid hybrid = Hybrid::none;
    AttentionBias attention_bias = AttentionBias::optional;
    QkNorm qk_norm = QkNorm::none;
    bool gguf_pairs_rows = false;    // GGUF files put the two rows that RoPE rotates together side by side
    bool gguf_repeats_head = false;  // llama.cpp wants a tied head as a tensor of its own
    SlidingLayers sliding_layers = SlidingLayers::none;
    Experts experts = Experts::none;
    bool gguf_normalizes_experts = false;  // what GGUF files, which lack the key, mean for "norm_topk_prob"
    bool has_rope_alpha = false;           // "dynamic" RoPE scaling with an alpha stands for a larger base
    double norm_epsilon = 1e-6;            // where config.json has none
    int head_size = 0;                     // likewise; 0 is the width over the heads
    Sampling sampling;                     // the makers' advice, for a model that carries none
    bool has_no_think_sampling = false;    // Qwen3's other advice, for answers without reasoning

    [[nodiscard]] constexpr bool is_hybrid() const { return hybrid != Hybrid::none; }
};

inline constexpr auto architectures = std::to_array<Architecture>({
    {.name = "qwen2",
     .model_type = "qwen2",
     .attention_bias = AttentionBias::qkv,
     .sliding_layers = SlidingLayers::late,
     .sampling = qwen2_sampling},
    {.name = "qwen2moe",
     .model_type = "qwen2_moe",
     .attention_bias = AttentionBias::qkv,
     .gguf_repeats_head = true,
     .sliding_layers = SlidingLayers::any,
     .experts = Experts::routed_and_shared,
     .sampling = qwen2_sampling},
    {.name = "qwen3",
     .model_type = "qwen3",
     .qk_norm = QkNorm::before_rope,
     .sliding_layers = SlidingLayers::late,
     .head_size = 128,
     .sampling = qwen3_sampling,
     .has_no_think_sampling = true},
    {.name = "qwen3moe",
     .model_type = "qwen3_moe",
     .qk_norm = QkNorm::before_rope,
     .sliding_layers = SlidingLayers::any,
     .experts = Experts::routed,
     .gguf_normalizes_experts = true,
     .sampling = qwen3_sampling,
     .has_no_think_sampling = true},
    {.name = "qwen3next",
     .model_type = "qwen3_next",
     .hybrid = Hybrid::next,
     .attention_bias = AttentionBias::none,
     .qk_norm = QkNorm::before_rope,
     .experts = Experts::routed_and_shared,
     .gguf_normalizes_experts = true,
     .head_size = 256,
     .sampling = qwen3_sampling,
     .has_no_think_sampling = true},
    {.name = "qwen35",
     .model_type = "qwen3_5",
     .hybrid = Hybrid::qwen35,
     .attention_bias = AttentionBias::none,
     .qk_norm = QkNorm::before_rope,
     .head_size = 256,
     .sampling = qwen35_sampling,
     .has_no_think_sampling = true},
    {.name = "qwen35moe",
     .model_type = "qwen3_5_moe",
     .hybrid = Hybrid::qwen35,
     .attention_bias = AttentionBias::none,
     .qk_norm = QkNorm::before_rope,
     .experts = Experts::routed_and_shared,
     .gguf_normalizes_experts = true,
     .head_size = 256,
     .sampling = qwen35_sampling,
     .has_no_think_sampling = true},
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
