#include <algorithm>
#include <set>
#include <span>

#include "core/base/fail.h"
#include "core/base/utf8.h"
#include "core/base/within_memory.h"
#include "core/formats/settings.h"
#include "tokenizer/chat_template_impl.h"
#include "tokenizer/jinja/json_value.h"
#include "tokenizer/jinja/render.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt {
namespace {

using jinja::Dict;
using jinja::Text;
using jinja::Value;
using jinja::Values;

// Most templates want a tool call's arguments as an object. DeepSeek's want a string, and fail on an object.
enum class ArgumentForm { object, string };

Value callers_text(std::string_view text, std::string_view what) {
    require_utf8(text, what);
    return Text(text, jinja::Origin::caller);
}

Value tool_call_value(const ToolCall& call, ArgumentForm form, const std::string& where) {
    const std::string what = "the argument list of a tool call in " + where;
    const Value text = callers_text(call.arguments, what);
    const Value object = jinja::parse_json_object(call.arguments, what);
    Dict function;
    function.set(Text("name"), callers_text(call.name, "the name of a tool call in " + where));
    function.set(Text("arguments"), form == ArgumentForm::string ? text : object);
    Dict result;
    result.set(Text("type"), Text("function"));
    result.set(Text("function"), std::move(function));
    return result;
}

Value message_value(const Message& message, ArgumentForm form, const std::string& where) {
    Dict result;
    result.set(Text("role"), callers_text(message.role, "the role of " + where));
    result.set(Text("content"), callers_text(message.content, "the content of " + where));
    if (!message.reasoning.empty()) {
        result.set(Text("reasoning_content"), callers_text(message.reasoning, "the reasoning of " + where));
    }
    if (message.tool_calls.empty()) return result;

    Values calls;
    for (const ToolCall& call : message.tool_calls) calls.push_back(tool_call_value(call, form, where));
    result.set(Text("tool_calls"), std::move(calls));
    return result;
}

// The variables that transformers' apply_chat_template passes.
jinja::Variables make_variables(const ChatTemplate::Impl& chat, const std::vector<Message>& messages,
                                const ChatOptions& options, ArgumentForm form) {
    Values message_values;
    if (chat.default_system && messages.front().role != "system") {
        message_values.push_back(message_value({"system", *chat.default_system}, form, "the model's system message"));
    }
    for (std::size_t index = 0; index < messages.size(); ++index) {
        message_values.push_back(message_value(messages[index], form, fmt::format("message {}", index + 1)));
    }
    Values tools;
    for (const std::string& tool : options.tools) {
        const std::string what = fmt::format("tool {}", tools.size() + 1);
        require_utf8(tool, what);
        tools.push_back(jinja::parse_json_object(tool, what));
    }

    jinja::Variables variables;
    variables["messages"] = std::move(message_values);
    variables["tools"] = tools.empty() ? Value(jinja::None{}) : Value(std::move(tools));
    variables["documents"] = jinja::None{};
    variables["add_generation_prompt"] = options.add_generation_prompt;
    if (options.enable_thinking) variables["enable_thinking"] = *options.enable_thinking;
    for (const auto& [name, text] : chat.special_tokens) {
        require_utf8(text, name);
        variables[name] = Text(text);
    }
    return variables;
}

Text render_with(const ChatTemplate::Impl& chat, const std::vector<Message>& messages, const ChatOptions& options,
                 ArgumentForm form) {
    if (chat.is_embedding_model) {
        fail(ErrorCode::chat_template,
             "{} is an embedding model: it pools a text into a vector or a score, and cannot chat; use an instruct "
             "model",
             chat.source);
    }
    const auto& text = !options.tools.empty() && chat.text_with_tools ? chat.text_with_tools : chat.text;
    if (!text || text->empty()) {
        fail(ErrorCode::chat_template,
             "{} has no chat template; use an instruct model, or give it a raw prompt (--raw)", chat.source);
    }
    return jinja::render(*text, make_variables(chat, messages, options, form), "the chat template of " + chat.source);
}

bool accepts(const ChatTemplate::Impl& chat, const ChatOptions& options, ArgumentForm form) {
    try {
        render_with(chat, {{"user", "?"}, {"assistant", "", {{"f", "{}"}}}}, options, form);
        return true;
    } catch (const Error&) {
        return false;  // a fault with another cause comes up again with the real messages
    }
}

void check_size(const std::vector<Message>& messages, const ChatOptions& options) {
    constexpr std::size_t max_parts = 1 << 16;
    constexpr std::size_t max_mib = 12;
    std::size_t parts = messages.size() + options.tools.size();
    std::size_t bytes = 0;
    for (const std::string& tool : options.tools) bytes += tool.size();
    for (const Message& message : messages) {
        parts += message.tool_calls.size();
        bytes += message.role.size() + message.content.size() + message.reasoning.size();
        for (const ToolCall& call : message.tool_calls) bytes += call.name.size() + call.arguments.size();
    }
    check_text_size(bytes, max_mib, "the conversation");
    if (parts > max_parts) {
        fail(ErrorCode::invalid_argument, "the conversation has {} messages, tools and tool calls; the limit is {}",
             parts, max_parts);
    }
}

// The first of `roles` whose message the template leaves out. None either where it refuses them.
std::optional<std::string> dropped_role(const ChatTemplate::Impl& chat, const std::vector<std::string>& roles) try {
    std::vector<Message> messages{{"user", "?"}};
    for (const std::string& role : roles) messages.push_back({role, fmt::format("sample_{}_content", messages.size())});
    const Text prompt = render_with(chat, messages, {}, ArgumentForm::object);
    std::size_t offset = 0;
    for (const Message& message : std::span(messages).subspan(1)) {
        if ((offset = prompt.bytes().find(message.content, offset)) == std::string::npos) return message.role;
    }
    return std::nullopt;
} catch (const Error&) {
    return std::nullopt;
}

// Some templates take any role. Others pass over one that they do not know, such as "User", without a word.
void check_roles(const ChatTemplate::Impl& chat, const std::vector<Message>& messages) {
    std::set<std::string> unusual;
    for (const Message& message : messages) unusual.insert(message.role);
    for (const char* role : {"system", "user", "assistant", "tool"}) unusual.erase(role);
    if (unusual.empty()) return;
    const auto role = dropped_role(chat, {unusual.begin(), unusual.end()});
    if (role && !dropped_role(chat, std::vector<std::string>(unusual.size(), "user"))) {
        fail(ErrorCode::invalid_argument,
             "the chat template of {} leaves out a message with the role {}; use system, user, assistant or tool",
             chat.source, excerpt(*role));
    }
}

Text render_prompt(const ChatTemplate::Impl& chat, const std::vector<Message>& messages, const ChatOptions& options) {
    if (messages.empty()) fail(ErrorCode::invalid_argument, "the conversation has no messages");
    check_size(messages, options);
    check_roles(chat, messages);
    const bool has_calls = std::ranges::any_of(messages, [](const Message& each) { return !each.tool_calls.empty(); });
    const bool wants_string =
        has_calls && !accepts(chat, options, ArgumentForm::object) && accepts(chat, options, ArgumentForm::string);
    return render_with(chat, messages, options, wants_string ? ArgumentForm::string : ArgumentForm::object);
}

}  // namespace

std::string ChatTemplate::render(const std::vector<Message>& messages, const ChatOptions& options) const {
    return within_memory("render the conversation",
                         [&] { return std::string(render_prompt(*impl_, messages, options).bytes()); });
}

std::vector<Token> ChatTemplate::encode(const std::vector<Message>& messages, const ChatOptions& options) const {
    return within_memory("encode the conversation", [&] {
        const Text prompt = render_prompt(*impl_, messages, options);
        return impl_->tokenizer.impl().encode(prompt.bytes(), {prompt.origins()}, /*add_bos=*/true);
    });
}

bool ChatTemplate::supports_tools() const {
    const char* tool = R"({"type": "function", "function": {"name": "sample_tool", "parameters": {}}})";
    const std::string prompt = at_boundary([&] { return render({{"user", "?"}}, {.tools = {tool}}); });
    return prompt.find("sample_tool") != std::string::npos && prompt.find("<tool_call>") != std::string::npos;
}

}  // namespace qwenrt
