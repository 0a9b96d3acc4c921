// The JSON files that users hand to a tool.
#pragma once

#include <string>
#include <vector>

#include "common/messages.h"

namespace qwenrt::tools {

// An array of OpenAI-style messages, or an object with `messages` and optional `tools`.
Conversation read_conversation(const std::string& path);

// An array of token ids.
std::vector<Token> read_ids(const std::string& path);

}  // namespace qwenrt::tools
