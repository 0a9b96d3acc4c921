#include "common/json_input.h"

#include <fmt/ranges.h>

#include <limits>
#include <nlohmann/json.hpp>

#include "common/console.h"
#include "common/json_size.h"
#include "common/text_input.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

using Document = nlohmann::ordered_json;

// nlohmann's messages start with an id in brackets.
std::string_view reason(const Document::exception& error) {
    const std::string_view message = error.what();
    return message.substr(message.find(']') + 2);
}

Document read_document(const std::string& path) {
    constexpr std::size_t most_mib = 24;  // the longest conversation, with its Chinese escaped
    const std::string text = read_text(path);
    if (text.size() > most_mib << 20) fail("{} exceeds the limit of {} MiB of JSON", input_name(path), most_mib);
    if (const auto limit = exceeded_json_limit(text)) fail("{} exceeds the limit of {}", input_name(path), *limit);
    try {
        return Document::parse(text);
    } catch (const Document::exception& error) {
        fail("{} is not JSON: {:.300}", input_name(path), reason(error));
    }
}

std::string to_content(const Document& content) {
    if (content.is_null()) return "";
    if (!content.is_array()) return content.get<std::string>();
    std::vector<std::string> parts;
    for (const Document& part : content) parts.push_back(part.at("text").get<std::string>());
    return join_parts(parts);
}

ToolCall to_tool_call(const Document& call) {
    const Document& function = call.contains("function") ? call.at("function") : call;
    const Document arguments = function.value("arguments", Document());
    const std::string name = function.at("name").get<std::string>();
    if (arguments.is_null()) return {name, "{}"};
    return {name, arguments.is_string() ? arguments.get<std::string>() : arguments.dump()};
}

Message to_message(const Document& entry) {
    const Document calls = entry.value("tool_calls", Document());
    const std::string role = entry.at("role").get<std::string>();
    Message message{standard_role(role).value_or(role),
                    to_content(calls.empty() ? entry.at("content") : entry.value("content", Document()))};
    for (const Document& call : calls) message.tool_calls.push_back(to_tool_call(call));
    const Document reasoning = entry.value("reasoning_content", Document());
    if (!reasoning.is_null()) message.reasoning = reasoning.get<std::string>();
    return message;
}

}  // namespace

std::optional<std::string> standard_role(std::string_view role) {
    std::string name = lower_case(role);
    if (name == "developer") return "system";
    if (name == "system" || name == "user" || name == "assistant" || name == "tool") return name;
    return std::nullopt;
}

std::string join_parts(const std::vector<std::string>& parts) { return fmt::format("{}", fmt::join(parts, "\n")); }

Conversation read_conversation(const std::string& path) {
    const Document document = read_document(path);
    const Document& messages = document.contains("messages") ? document.at("messages") : document;
    if (!messages.is_array()) fail("{} must hold an array of messages", input_name(path));
    Conversation conversation;
    for (const Document& entry : messages) {
        try {
            conversation.messages.push_back(to_message(entry));
        } catch (const Document::exception& error) {
            fail("{}, message {}: {}", input_name(path), conversation.messages.size() + 1, reason(error));
        }
    }
    if (document.contains("tools")) {
        for (const Document& tool : document.at("tools")) conversation.options.tools.push_back(tool.dump());
    }
    return conversation;
}

std::vector<Token> read_ids(const std::string& path) {
    const Document document = read_document(path);
    if (!document.is_array()) fail("{} must hold an array of token ids", input_name(path));
    std::vector<Token> ids;
    for (const Document& id : document) {
        if (!id.is_number_unsigned() || id.get<std::uint64_t>() > std::numeric_limits<Token>::max()) {
            fail("{}: {:.40} at index {} is not a token id", input_name(path), id.dump(), ids.size());
        }
        ids.push_back(id.get<Token>());
    }
    return ids;
}

}  // namespace qwenrt::tools
