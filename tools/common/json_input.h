// The JSON files that users hand to a tool.
#pragma once

#include <string>
#include <vector>

#include "qwenrt/chat.h"

namespace qwenrt::tools {

struct Conversation {
    std::vector<Message> messages;
    ChatOptions options;
};

// An array of OpenAI-style messages, or an object with `messages` and optional `tools`.
Conversation read_conversation(const std::string& path);

// An array of token ids.
std::vector<Token> read_ids(const std::string& path);

}  // namespace qwenrt::tools
