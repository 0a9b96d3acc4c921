#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/text/whitespace.h"
#include "qwenrt/chat.h"

namespace qwenrt {

inline constexpr std::string_view call_open = "<tool_call>";
inline constexpr std::string_view call_close = "</tool_call>";

// Takes  <tool_call> {"name": ..., "arguments": {...}} </tool_call>  out of an answer, with the whitespace before it.
// A block that holds anything else stays text, so that nothing the model wrote is lost.
class ToolCallSplitter {
public:
    // With `most` 0, all text passes.
    explicit ToolCallSplitter(int most) : most_(most) {}

    // The text that is now known to be no part of a call.
    std::string push(std::string_view text);
    // The text that was held back. A whole call counts even without its closing tag.
    std::string finish();

    [[nodiscard]] bool looks_for(std::string_view tag) const {
        return most_ > 0 && (tag == call_open || tag == call_close);
    }
    // Whether `most` calls have been taken. Later text is dropped.
    [[nodiscard]] bool full() const { return most_ > 0 && std::ssize(calls_) == most_; }
    std::vector<ToolCall>& calls() { return calls_; }

private:
    enum class State { text, after_open, object, string, escape };

    void advance(char byte, std::string& passed);
    void end_block(std::size_t closing_bytes, std::string& passed);

    int most_;
    State state_ = State::text;
    HeldWhitespace space_;  // comes before `held_`
    std::string held_;
    std::size_t block_start_ = 0;  // in `held_`, after the opening tag
    std::vector<ToolCall> calls_;
};

}  // namespace qwenrt
