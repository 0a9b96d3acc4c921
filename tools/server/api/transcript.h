// Conversations that are a list of blocks, as in the Responses and Messages APIs.
#pragma once

#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "common/parameters.h"
#include "qwenrt/chat.h"

namespace qwenrt::tools {

// Gathers blocks into the messages that chat templates take. Adjacent texts of one role are joined by line ends.
class Transcript {
public:
    // System text after the first other block is the user's, since templates such as Qwen3.5's refuse it there.
    void add_text(std::string_view role, std::string_view text);
    void add_reasoning(std::string_view text);
    void add_call(const std::string& id, ToolCall call);
    void add_result(const std::string& id, std::string text);

    [[nodiscard]] bool empty() const { return turns_.empty(); }
    // Templates show no ids, so results come in the order of their calls.
    std::vector<Message> take_messages(const std::optional<std::string>& default_system);

private:
    struct Turn {
        Message message;
        std::size_t call = std::numeric_limits<std::size_t>::max();  // which a result answers
    };

    Message& turn_of(std::string_view role);

    std::vector<Turn> turns_;
    std::map<std::string, std::size_t> calls_;  // by id
    std::size_t call_count_ = 0;
};

// A tool in the form that chat templates take, from one whose description, strictness and schema are its own fields.
std::string describe_function(const std::string& name, Parameter& tool, const char* schema_field);

}  // namespace qwenrt::tools
