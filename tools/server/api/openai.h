// OpenAI's two kinds of completion.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/api.h"

namespace qwenrt::tools::openai {

extern const Endpoint chat_completions;
extern const Endpoint text_completions;

// What the reader tells the writer.
struct Format {
    std::string model_name;
    bool is_chat = false;
    bool streams_usage = false;
    // With `echo`, each prompt's text. That of tokens is empty here.
    std::vector<std::optional<std::string>> echoes = {};
};

std::unique_ptr<Writer> make_writer(Format format, Tokenizer tokenizer);
std::string error_event(const ApiError& error);

}  // namespace qwenrt::tools::openai
