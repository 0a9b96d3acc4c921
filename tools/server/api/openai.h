// OpenAI's two kinds of completion.
#pragma once

#include <memory>
#include <string>

#include "server/api.h"

namespace qwenrt::tools::openai {

extern const Endpoint chat_completions;
extern const Endpoint text_completions;

// What the reader tells the writer.
struct Format {
    std::string model_name;
    bool is_chat = false;
    bool streams = false;
    bool streams_usage = false;
    bool has_logprobs = false;
};

std::unique_ptr<Writer> make_writer(Format format, Tokenizer tokenizer);
std::string error_event(const ApiError& error);

}  // namespace qwenrt::tools::openai
