#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text/json_call_reader.h"
#include "core/text/tool_schemas.h"

namespace qwenrt {

// Recognizes an answer that is nothing but JSON calls of offered tools: bare, listed, fenced, or in tags of the model's
// own choice, as Qwen2.5-Coder writes them.
class UntaggedCalls {
public:
    // `tools` must outlive this.
    explicit UntaggedCalls(const ToolSchemas& tools) : tools_(tools) {}

    // False once the answer is known to be something else.
    bool push(char byte);
    // None if it is something else.
    std::vector<ToolCall> finish(bool repairs);

private:
    bool end_call(bool repairs);

    const ToolSchemas& tools_;
    std::optional<JsonCallReader> reader_;
    std::string wrapper_;
    std::vector<ToolCall> calls_;
};

}  // namespace qwenrt
