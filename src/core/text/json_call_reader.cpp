#include "core/text/json_call_reader.h"

#include <algorithm>
#include <string>

#include "qwenrt/error.h"
#include "tokenizer/jinja/json_value.h"

namespace qwenrt {
namespace {

// Empty for JSON that is no string.
std::string unquoted(std::string_view json) try {
    const jinja::Value holder = jinja::parse_json_object("{\"\": " + std::string(json) + "}", "a tool call");
    const jinja::Text* text = holder.dict()->find("")->text();
    return std::string(text != nullptr ? text->bytes() : "");
} catch (const Error&) {
    return {};
}

}  // namespace

bool JsonCallReader::push(char byte) {
    // Some of Qwen2.5's templates show the form with doubled braces, and the model copies them.
    if (byte == '{' && json_.text() == "{") return true;
    const bool fits = json_.push(byte);
    read_members();
    return fits && !broken_;
}

bool JsonCallReader::finish(bool repairs) {
    if (!json_.finish(repairs)) return false;
    read_members();
    if (broken_ || call_.name.empty()) return false;
    if (call_.arguments.empty()) call_.arguments = "{}";
    return true;
}

bool JsonCallReader::lacks_only_last_brace() const {
    return !broken_ && !call_.name.empty() && has_arguments_ && json_.follows_inner_object();
}

void JsonCallReader::read_members() {
    const std::string_view text = json_.text();
    for (; !broken_ && whole_members_ < json_.members().size(); ++whole_members_) {
        const auto [key, value, end] = json_.members()[whole_members_];
        if (value == std::string::npos) return;
        const bool is_whole = end != std::string::npos;
        broken_ = !read_member(text.substr(key, value - key), text.substr(value, end - value), is_whole);
        if (!is_whole) return;
    }
}

bool JsonCallReader::read_member(std::string_view key, std::string_view value, bool is_whole) {
    if (key == R"("arguments": )" || key == R"("parameters": )") return read_arguments(value, is_whole);
    if (key != R"("name": )") return (has_arguments_ && !is_whole) || can_ignore(key);
    if (!call_.name.empty()) return false;
    if (is_whole) call_.name = unquoted(value);
    return !is_whole || !call_.name.empty();
}

// Before the arguments, or named as a parameter, a key may hold what the model meant to pass: the whole is then no
// call.
bool JsonCallReader::can_ignore(std::string_view key) const {
    if (key == R"("id": )" || key == R"("type": )") return true;
    if (call_.name.empty() || !has_arguments_) return false;
    return tools_.types(call_.name, unquoted(key.substr(0, key.rfind(':')))).empty();
}

bool JsonCallReader::read_arguments(std::string_view value, bool is_whole) {
    if (has_arguments_) return false;
    has_arguments_ = is_whole;
    if (value.starts_with('{')) {
        call_.arguments += value.substr(call_.arguments.size());
        return true;
    }
    if (!is_whole || value == "null" || value == R"("")") return true;

    // OpenAI's own form, an object within a string.
    JsonRepairer inner;
    if (!std::ranges::all_of(unquoted(value), [&](char byte) { return inner.push(byte); })) return false;
    if (!inner.finish(/*closes_brackets=*/true) || !inner.text().starts_with('{')) return false;
    call_.arguments = inner.text();
    return true;
}

}  // namespace qwenrt
