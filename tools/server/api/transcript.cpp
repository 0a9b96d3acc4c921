#include "server/api/transcript.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace qwenrt::tools {
namespace {

void append_line(std::string& whole, std::string_view text) {
    if (!whole.empty() && !text.empty()) whole += '\n';
    whole += text;
}

}  // namespace

void Transcript::add_text(std::string_view role, std::string_view text) {
    if (role == "system" && text.empty()) return;
    const bool is_late = role == "system" && !empty() && turns_.back().message.role != role;
    append_line(turn_of(is_late ? "user" : role).content, text);
}

void Transcript::add_reasoning(std::string_view text) { append_line(turn_of("assistant").reasoning, text); }

void Transcript::add_call(const std::string& id, ToolCall call) {
    turn_of("assistant").tool_calls.push_back(std::move(call));
    calls_[id] = call_count_++;
}

void Transcript::add_result(const std::string& id, std::string text) {
    turns_.push_back({{"tool", std::move(text)}});
    if (const auto call = calls_.find(id); call != calls_.end()) turns_.back().call = call->second;
}

std::vector<Message> Transcript::take_messages(const std::optional<std::string>& default_system) {
    const auto is_result = [](const Turn& turn) { return turn.message.role == "tool"; };
    for (auto end = turns_.begin(); end != turns_.end();) {
        const auto first = std::find_if(end, turns_.end(), is_result);
        end = std::find_if_not(first, turns_.end(), is_result);
        std::ranges::stable_sort(first, end, {}, &Turn::call);
    }
    std::vector<Message> messages;
    if (default_system && (empty() || turns_.front().message.role != "system")) {
        messages.push_back({"system", *default_system});
    }
    for (Turn& turn : turns_) messages.push_back(std::move(turn.message));
    return messages;
}

Message& Transcript::turn_of(std::string_view role) {
    if (empty() || turns_.back().message.role != role) turns_.push_back({{std::string(role), ""}});
    return turns_.back().message;
}

std::string describe_function(const std::string& name, Parameter& tool, const char* schema_field) {
    if (const Parameter given = tool.at("name"); given.text().empty()) given.reject("a name");
    std::string fields = fmt::format(R"("name":{})", dump(name));
    if (const auto about = tool.find("description")) fields += fmt::format(R"(,"description":{})", dump(about->text()));
    if (const auto schema = tool.find(schema_field)) fields += fmt::format(R"(,"parameters":{})", schema->json());
    if (const auto strict = tool.find("strict"); strict && strict->flag()) fields += R"(,"strict":true)";
    return fmt::format(R"({{"type":"function","function":{{{}}}}})", fields);
}

}  // namespace qwenrt::tools
