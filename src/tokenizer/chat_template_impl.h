#pragma once

#include <map>
#include <optional>
#include <string>

#include "qwenrt/chat.h"
#include "qwenrt/model.h"
#include "qwenrt/tokenizer.h"

namespace qwenrt {

// The template stays text until it is used: parsing is quick, and a model with a bad one still takes raw prompts.
struct ChatTemplate::Impl {
    Tokenizer tokenizer;
    std::string source;  // the file or folder, for messages
    std::optional<std::string> text = {};
    std::optional<std::string> text_with_tools = {};         // the variant named "tool_use"
    std::map<std::string, std::string> special_tokens = {};  // bos_token and its like
    std::optional<std::string> default_system = {};          // opens a conversation that has no system message
    Purpose purpose = Purpose::generation;
    std::string file = {};  // of a template that replaces the model's own

    [[nodiscard]] std::string name() const {
        return file.empty() ? "the chat template of " + source : "the chat template " + file;
    }
};

}  // namespace qwenrt
