#include "core/text/tool_call_splitter.h"

#include <optional>
#include <utility>

#include "qwenrt/error.h"
#include "tokenizer/jinja/json_value.h"
#include "tokenizer/jinja/printing.h"

namespace qwenrt {
namespace {

// The templates' own JSON keeps the order of keys and every digit of an integer.
std::optional<ToolCall> parse_call(std::string_view json) {
    try {
        const jinja::Value call = jinja::parse_json_object(json, "a tool call");
        const jinja::Value* name = call.dict()->find("name");
        const jinja::Value* given = call.dict()->find("arguments");
        if (name == nullptr || name->text() == nullptr) return std::nullopt;
        if (call.dict()->entries().size() != (given != nullptr ? 2 : 1)) return std::nullopt;

        jinja::Value arguments = given != nullptr ? *given : jinja::Dict{};
        if (const jinja::Text* quoted = arguments.text()) arguments = jinja::parse_json_object(quoted->bytes(), "them");
        if (arguments.dict() == nullptr) return std::nullopt;
        jinja::Budget budget(json.size());
        return ToolCall{std::string(name->text()->bytes()), std::string(jinja::to_json(arguments, {}, budget).bytes())};
    } catch (const Error&) {
        return std::nullopt;
    }
}

}  // namespace

std::string ToolCallSplitter::push(std::string_view text) {
    if (most_ == 0) return std::string(text);
    std::string passed;
    for (const char byte : text) {
        if (!full()) advance(byte, passed);
    }
    if (state_ != State::text) return passed;

    const std::string_view safe = before_partial_tag(held_, call_open);
    passed += space_.push(safe);
    held_.erase(0, safe.size());
    return passed;
}

std::string ToolCallSplitter::finish() {
    std::string passed;
    if (state_ != State::text) end_block(0, passed);
    const std::string rest = space_.take() + std::exchange(held_, {});
    return !calls_.empty() && trim_end(rest).empty() ? passed : passed + rest;
}

void ToolCallSplitter::advance(char byte, std::string& passed) {
    held_ += byte;
    switch (state_) {
        case State::text:
            if (!held_.ends_with(call_open)) break;
            block_start_ = held_.size();
            state_ = State::after_open;
            break;
        case State::after_open:
            if (whitespace.find(byte) == std::string_view::npos) state_ = byte == '{' ? State::object : State::text;
            break;
        case State::object:
            if (byte == '"') state_ = State::string;
            if (held_.ends_with(call_close)) end_block(call_close.size(), passed);
            break;
        case State::string:
            if (byte == '"') state_ = State::object;
            if (byte == '\\') state_ = State::escape;
            break;
        case State::escape:
            state_ = State::string;
    }
}

void ToolCallSplitter::end_block(std::size_t closing_bytes, std::string& passed) {
    state_ = State::text;
    const std::string_view held = held_;
    std::optional<ToolCall> call = parse_call(held.substr(block_start_, held.size() - block_start_ - closing_bytes));
    if (!call) return;
    calls_.push_back(std::move(*call));
    passed += space_.push(held.substr(0, block_start_ - call_open.size()));
    space_ = {};
    held_.clear();
}

}  // namespace qwenrt
