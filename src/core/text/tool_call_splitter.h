#pragma once

#include <limits>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/text/call_reader.h"
#include "core/text/tool_schemas.h"
#include "core/text/untagged_calls.h"
#include "core/text/whitespace.h"
#include "qwenrt/engine.h"

namespace qwenrt {

inline constexpr int any_number_of_calls = std::numeric_limits<int>::max();

// Within <tool_call> both forms are read. Outside it, only the one that the model's template teaches can be a call.
enum class CallForm { unknown, json, xml };

// Takes tool calls out of an answer, with the whitespace before them. What turns out to be no call stays text, so that
// nothing the model wrote is lost.
class ToolCallSplitter {
public:
    // With `most` 0, all text passes. `tools` must outlive the splitter. With `takes_untagged`, an answer that is
    // nothing but the JSON of calls counts as those.
    ToolCallSplitter(int most, const ToolSchemas& tools, CallForm form, bool takes_untagged = true);

    // The text that is now known to be no part of a call.
    std::string push(std::string_view text);
    // The text that was held back. A whole call counts even without its closing tag, and with `repairs`, for an answer
    // that the model ended itself, without its last brackets.
    std::string finish(bool repairs);

    [[nodiscard]] bool looks_for(std::string_view tag) const {
        return most_ > 0 && (tag == call_open || tag == call_close);
    }
    // Whether `most` calls have been taken. Later text is dropped.
    [[nodiscard]] bool full() const { return most_ > 0 && std::ssize(calls_) == most_; }
    [[nodiscard]] std::size_t held_bytes() const { return space_.size() + held_.size(); }
    std::vector<ToolCall>& calls() { return calls_; }
    // What the calls have gained since this was last asked.
    std::vector<ToolCallPiece> take_pieces() { return std::exchange(pieces_, {}); }

private:
    enum class State { untagged, text, opening, call, closing };

    void advance(char byte);
    void reread_as_tagged();
    void find_opening();
    void open(std::string_view tag);
    void begin_call(std::string_view start, bool is_tagged);
    void find_closing();
    bool end_call(bool repairs, std::size_t bytes);
    void report(const ToolCall& call);
    void keep(const ToolCall& call);
    void pass(std::size_t bytes);

    int most_;
    const ToolSchemas& tools_;
    CallForm form_;
    State state_;
    UntaggedCalls untagged_;
    std::unique_ptr<CallReader> reader_;
    HeldWhitespace space_;  // comes before `held_`
    std::string held_;
    std::size_t call_end_ = 0;  // in `held_`
    std::size_t tag_ = 0;       // where in `held_` the closing tag may start
    std::string passed_;
    bool has_text_ = false;
    bool follows_call_ = false;  // so a closing tag closes nothing that stays text
    std::vector<ToolCall> calls_;
    std::vector<ToolCallPiece> pieces_;
    int begun_calls_ = 0;
    std::size_t reported_ = 0;  // bytes of the current call's arguments
};

}  // namespace qwenrt
