// OpenAI's two kinds of request, in the library's terms.
#pragma once

#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "common/generation_flags.h"
#include "common/messages.h"
#include "server/service.h"

namespace qwenrt::tools {

enum class Endpoint { chat, text };

struct ApiRequest {
    Endpoint endpoint = Endpoint::chat;
    std::variant<Conversation, std::string, std::vector<Token>> prompt;
    GenerateOptions options;
    bool streams = false;
    bool streams_usage = false;
};

// Both throw what ApiError::from() takes.
ApiRequest parse_request(Endpoint endpoint, std::string_view json, const GenerationFlags& defaults);
std::vector<Token> encode_prompt(const ApiRequest& request, const PromptEncoder& model);

}  // namespace qwenrt::tools
