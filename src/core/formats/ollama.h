// Models in a local Ollama store, which is only read.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace qwenrt {

inline constexpr std::string_view ollama_prefix = "ollama:";

// A path is empty where the model has no such layer.
struct OllamaModel {
    std::string name;
    std::filesystem::path manifest;
    std::filesystem::path weights;     // GGUF
    std::filesystem::path system;      // the default system message
    std::filesystem::path parameters;  // JSON
    std::filesystem::path go_template;
};

// `name` is [[HOST/]NAMESPACE/]MODEL[:TAG], in any letter case. Throws not_found, listing what the store has.
OllamaModel find_ollama_model(std::string_view name);

}  // namespace qwenrt
