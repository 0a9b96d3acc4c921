#pragma once

#include <string>
#include <string_view>

#include "core/text/tool_call_splitter.h"

namespace qwenrt {

// Holds back the tool calls at the end of the reasoning. They are real if the model ends there, without closing the
// block. If anything follows, it was only thinking about them.
class TrailingCalls {
public:
    // `tools` must outlive this.
    TrailingCalls(bool looks_for_calls, const ToolSchemas& tools);

    // The text that is now known to be reasoning.
    std::string push(std::string_view text);
    // Whether what is held back is whole calls.
    [[nodiscard]] bool found() const;
    std::string take() { return std::exchange(held_, {}); }

private:
    const ToolSchemas& tools_;
    ToolCallSplitter splitter_;
    std::string held_;
};

}  // namespace qwenrt
