#pragma once

#include <string_view>

#include "qwenrt/chat.h"

namespace qwenrt {

inline constexpr std::string_view call_open = "<tool_call>";
inline constexpr std::string_view call_close = "</tool_call>";

// Reads one tool call, a byte at a time.
class CallReader {
public:
    virtual ~CallReader() = default;

    // False for the first byte that is no part of the call, after which only finish() is left.
    virtual bool push(char byte) = 0;
    // Whether the call is whole. With `repairs`, what closes it may be missing. A failure may be tried again.
    virtual bool finish(bool repairs) = 0;
    // Whether the name and the arguments are whole, so that whatever follows may end the call.
    [[nodiscard]] virtual bool lacks_only_last_brace() const { return false; }

    // The name is empty until it is whole, and the arguments only grow.
    [[nodiscard]] const ToolCall& call() const { return call_; }
    // Once push() has failed, how many of the last bytes are no part of the call: a tag is known only at its end.
    [[nodiscard]] std::size_t refused_bytes() const { return refused_bytes_; }

protected:
    ToolCall call_;
    std::size_t refused_bytes_ = 1;
};

}  // namespace qwenrt
