// OpenAI-style messages, as requests and files hold them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/parameters.h"
#include "qwenrt/chat.h"

namespace qwenrt::tools {

struct Conversation {
    std::vector<Message> messages;
    ChatOptions options;
};

// One of OpenAI's roles, in any letter case, as templates spell it: "developer" is "system". Empty for any other.
std::optional<std::string> standard_role(std::string_view role);

// Any other role is kept as it is. Clients send back whatever fields they were given, so unknown ones pass too.
Message read_message(Parameter& entry);

}  // namespace qwenrt::tools
