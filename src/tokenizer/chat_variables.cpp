#include "tokenizer/chat_variables.h"

#include <algorithm>
#include <functional>

#include "core/base/fail.h"
#include "core/base/utf8.h"
#include "tokenizer/jinja/json_value.h"

namespace qwenrt {
namespace {

using jinja::Dict;
using jinja::Text;
using jinja::Value;
using jinja::Values;

Value callers_text(std::string_view text, std::string_view what) {
    require_utf8(text, what);
    return Text(text, jinja::Origin::caller);
}

Value arguments_value(std::string_view arguments, ArgumentForm form, const std::string& what) {
    if (arguments.empty() || arguments == std::string_view("null")) arguments = "{}";
    Value text = callers_text(arguments, what);
    if (form == ArgumentForm::string) return text;
    try {
        return jinja::parse_json_object(arguments, what);
    } catch (const Error& error) {
        if (error.code() != ErrorCode::invalid_argument) throw;
    }
    if (form == ArgumentForm::either) return text;
    Dict wrapped;
    wrapped.set(Text("arguments"), std::move(text));
    return wrapped;
}

Value tool_call_value(const ToolCall& call, ArgumentForm form, const std::string& where) {
    Dict function;
    function.set(Text("name"), callers_text(call.name, "the name of a tool call in " + where));
    function.set(Text("arguments"), arguments_value(call.arguments, form, "the arguments of a tool call in " + where));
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

// `object`, with `complete` applied to its member `key`, for which `missing` stands in.
template <class Complete>
Value with_member(const Value& object, std::string_view key, const Value& missing, const Complete& complete) {
    if (object.dict() == nullptr) return object;
    Dict result = *object.dict();
    const Value* given = result.find(key);
    result.set(Text(key), complete(given != nullptr && !given->is<jinja::None>() ? *given : missing));
    return result;
}

Value complete_tool(const Value& tool) {
    return with_member(tool, "function", tool, [](const Value& function) {
        return with_member(
            with_member(function, "description", Text(), std::identity()), "parameters", Dict(),
            [](const Value& schema) { return with_member(schema, "properties", Dict(), std::identity()); });
    });
}

void add_callers_variables(std::string_view object, jinja::Variables& variables) {
    constexpr std::string_view what = "the template's variables";
    require_utf8(object, what);
    const Value given = jinja::parse_json_object(object, what);
    for (const auto& [key, value] : given.dict()->entries()) {
        const std::string name(key.text()->bytes());
        if (!variables.emplace(name, value).second) {
            fail(ErrorCode::invalid_argument, "the template's variable '{}' is reserved; leave it out", name);
        }
    }
}

}  // namespace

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
    variables["add_generation_prompt"] = options.add_generation_prompt;
    for (const auto& [name, text] : chat.special_tokens) {
        require_utf8(text, name);
        variables[name] = Text(text);
    }
    if (options.variables) add_callers_variables(*options.variables, variables);
    variables.emplace("documents", jinja::None{});
    if (options.enable_thinking) variables["enable_thinking"] = *options.enable_thinking;
    if (options.reasoning_effort)
        variables["reasoning_effort"] = callers_text(*options.reasoning_effort, "the reasoning effort");
    return variables;
}

void complete_tools(jinja::Variables& variables) {
    Values tools = variables["tools"].list()->items;
    std::ranges::transform(tools, tools.begin(), complete_tool);
    variables["tools"] = std::move(tools);
}

}  // namespace qwenrt
