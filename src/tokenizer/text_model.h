// A model's text side, from either kind of checkpoint.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "qwenrt/chat.h"
#include "qwenrt/model.h"
#include "qwenrt/tokenizer.h"

namespace qwenrt {

// A GGUF file's `tokenizer.*` metadata, as stored and not yet checked.
struct GgufVocabulary {
    std::string source;  // the file's name, for messages
    std::string model;
    std::string pre;
    std::vector<std::string> tokens;
    std::vector<int> token_types;
    std::vector<std::string> merges;
    std::vector<float> scores;
    std::optional<bool> add_bos, add_eos, add_space_prefix, remove_extra_whitespaces;
    std::optional<Token> bos, eos, eot, eom;
    std::optional<std::string> chat_template, tool_template;
    std::optional<std::string> default_system;  // not the file's own, but Ollama's
    Purpose purpose = Purpose::generation;
};

struct TextModel {
    Tokenizer tokenizer;
    ChatTemplate chat_template;  // a missing or unsupported one throws when it is used
    std::vector<std::string> warnings = {};
};

TextModel load_text_model(const GgufVocabulary& vocabulary);
// From a Hugging Face folder. End tokens come from every file that declares some.
TextModel load_text_model(const std::filesystem::path& folder, bool with_template = true);

}  // namespace qwenrt
