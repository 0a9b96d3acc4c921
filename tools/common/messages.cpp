#include "common/messages.h"

#include <fmt/ranges.h>

#include "common/values.h"

namespace qwenrt::tools {
namespace {

std::string join_parts(const std::vector<std::string>& parts) { return fmt::format("{}", fmt::join(parts, "\n")); }

// Mistral's clients send a list of text parts.
std::string read_thought(const Parameter& thought) {
    if (!thought.is_list()) return thought.text();
    std::vector<std::string> texts;
    for (Parameter& part : thought.items()) {
        part.allow_only("type", R"("text")");
        texts.push_back(part.at("text").text());
    }
    return join_parts(texts);
}

void read_content(const Parameter& content, Message& message) {
    if (!content.is_list()) {
        message.content = content.text();
        return;
    }
    std::vector<std::string> texts;
    std::vector<std::string> thoughts;
    for (Parameter& part : content.items()) {
        const auto given = part.find("type");
        const std::string type = given && message.role == "assistant" ? given->text() : "";
        if (type == "thinking" || type == "reasoning") {
            const auto thought = part.find(type);
            thoughts.push_back(read_thought(thought ? *thought : part.at("text")));
        } else if (type == "refusal") {
            texts.push_back(part.at(type).text());
        } else if (type != "redacted_thinking") {
            part.allow_only("type", R"("text")");
            texts.push_back(part.at("text").text());
        }
    }
    message.content = join_parts(texts);
    message.reasoning = join_parts(thoughts);
}

ToolCall read_tool_call(Parameter& call) {
    call.allow_only("type", R"("function")");
    Parameter function = call.find("function").value_or(call);
    const auto arguments = function.find("arguments");
    return {function.at("name").text(), !arguments ? "" : arguments->is_text() ? arguments->text() : arguments->json()};
}

}  // namespace

std::optional<std::string> standard_role(std::string_view role) {
    std::string name = lower_case(role);
    if (name == "developer") return "system";
    if (name == "system" || name == "user" || name == "assistant" || name == "tool") return name;
    return std::nullopt;
}

Message read_message(Parameter& entry) {
    const std::string role = entry.at("role").text();
    Message message{standard_role(role).value_or(role)};
    const bool may_be_null = message.role == "assistant" || message.role == "tool";
    if (const auto content = may_be_null ? entry.find("content") : entry.at("content")) read_content(*content, message);
    for (const char* name : {"reasoning", "reasoning_content"}) {
        if (const auto thought = entry.find(name); thought && thought->is_text() && !thought->text().empty()) {
            message.reasoning = thought->text();
        }
    }
    if (const auto calls = entry.find("tool_calls")) {
        for (Parameter& call : calls->items()) message.tool_calls.push_back(read_tool_call(call));
    }
    for (const char* name : {"audio", "function_call"}) entry.allow_only(name, "null");
    return message;
}

}  // namespace qwenrt::tools
