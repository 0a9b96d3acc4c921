// What a model's files say about generation, apart from its sampling.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/formats/checkpoint.h"
#include "qwenrt/engine.h"

namespace qwenrt {

// GGUF has no keys of its own for these.
inline constexpr std::string_view gguf_stop_key = "qwenrt.stop_strings";
inline constexpr std::string_view gguf_max_tokens_key = "qwenrt.max_new_tokens";
inline constexpr std::string_view gguf_presence_key = "qwenrt.presence_penalty";
inline constexpr std::string_view gguf_frequency_key = "qwenrt.frequency_penalty";

struct GenerationDefaults {
    std::vector<std::string> stop;
    std::optional<int> max_tokens;
    std::vector<std::string> warnings;  // of settings that ask for a way of decoding which qwenrt lacks
};

GenerationDefaults read_generation_defaults(const Checkpoint& checkpoint);

// Fills an empty `stop` and `max_tokens`, unless the caller ignores the model's ends. A grammar has its own stops.
GenerateOptions with_model_defaults(GenerateOptions options, const ModelInfo& model);

}  // namespace qwenrt
