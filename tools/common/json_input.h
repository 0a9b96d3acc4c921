// The JSON files that users hand to a tool.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "qwenrt/chat.h"

namespace qwenrt::tools {

struct Conversation {
    std::vector<Message> messages;
    ChatOptions options;
};

// One of OpenAI's roles, in any letter case, as templates spell it: "developer" is "system". Empty for any other.
std::optional<std::string> standard_role(std::string_view role);

// A message's parts as one text, each on a line of its own.
std::string join_parts(const std::vector<std::string>& parts);

// An array of OpenAI-style messages, or an object with `messages` and optional `tools`.
Conversation read_conversation(const std::string& path);

// An array of token ids.
std::vector<Token> read_ids(const std::string& path);

}  // namespace qwenrt::tools
