#include <algorithm>
#include <set>
#include <span>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/formats/settings.h"
#include "tokenizer/chat_template_impl.h"
#include "tokenizer/chat_variables.h"
#include "tokenizer/jinja/render.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt {
namespace {

using jinja::Text;

Text render_with(const ChatTemplate::Impl& chat, const std::vector<Message>& messages, const ChatOptions& options,
                 ArgumentForm form) {
    if (chat.purpose != Purpose::generation) {
        fail(ErrorCode::chat_template,
             "{} is {}, and cannot chat; use an instruct model, or give this one to qwen-embed", chat.source,
             chat.purpose == Purpose::embedding ? "an embedding model" : "a reranker");
    }
    const auto& text = !options.tools.empty() && chat.text_with_tools ? chat.text_with_tools : chat.text;
    if (!text || text->empty()) {
        fail(ErrorCode::chat_template,
             "{} has no chat template; use an instruct model, or give it a raw prompt (--raw) or a template "
             "(--chat-template-file)",
             chat.source);
    }
    const std::string what = chat.name();
    try {
        return jinja::render(*text, make_variables(chat, messages, options, form), what);
    } catch (const Error& error) {
        if (options.tools.empty() || error.code() != ErrorCode::chat_template) throw;
    }
    // Hermes' templates take a tool's optional fields for granted.
    jinja::Variables variables = make_variables(chat, messages, options, form);
    complete_tools(variables);
    return jinja::render(*text, variables, what);
}

// For a trial. A fault with another cause than the one tried comes up again with the real conversation.
std::optional<Text> try_render(const ChatTemplate::Impl& chat, const std::vector<Message>& messages,
                               const ChatOptions& options, ArgumentForm form) try {
    return render_with(chat, messages, options, form);
} catch (const Error&) {
    return std::nullopt;
}

ArgumentForm argument_form(const ChatTemplate::Impl& chat, const std::vector<Message>& messages,
                           const ChatOptions& options) {
    const auto accepts = [&](ArgumentForm form) {
        return try_render(chat, {{"user", "?"}, {"assistant", "", {{"f", "{}"}}}}, options, form).has_value();
    };
    const bool has_calls = std::ranges::any_of(messages, [](const Message& each) { return !each.tool_calls.empty(); });
    if (!has_calls || !accepts(ArgumentForm::string)) return ArgumentForm::object;
    return accepts(ArgumentForm::object) ? ArgumentForm::either : ArgumentForm::string;
}

void check_size(const std::vector<Message>& messages, const ChatOptions& options) {
    constexpr std::size_t max_parts = 1 << 16;
    constexpr std::size_t max_mib = 12;
    std::size_t parts = messages.size() + options.tools.size();
    std::size_t bytes = options.variables ? options.variables->size() : 0;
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

// For a trial with another conversation. A template may fail without its variables.
ChatOptions only_variables(const ChatOptions& options) {
    return {.enable_thinking = options.enable_thinking,
            .variables = options.variables,
            .reasoning_effort = options.reasoning_effort};
}

// Templates that read the effort each know their own words for it.
Text drop_unknown_effort(const ChatOptions& options, const auto& render) {
    try {
        return render(options);
    } catch (const Error& error) {
        if (!options.reasoning_effort || error.code() != ErrorCode::chat_template) throw;
    }
    ChatOptions effortless = options;
    effortless.reasoning_effort.reset();
    return render(effortless);
}

// The first of `roles` whose message the template leaves out. None either where it refuses them.
std::optional<std::string> dropped_role(const ChatTemplate::Impl& chat, const std::vector<std::string>& roles,
                                        const ChatOptions& options) try {
    std::vector<Message> messages{{"user", "?"}};
    for (const std::string& role : roles) messages.push_back({role, fmt::format("sample_{}_content", messages.size())});
    const Text prompt = render_with(chat, messages, only_variables(options), ArgumentForm::object);
    std::size_t offset = 0;
    for (const Message& message : std::span(messages).subspan(1)) {
        if ((offset = prompt.bytes().find(message.content, offset)) == std::string::npos) return message.role;
    }
    return std::nullopt;
} catch (const Error&) {
    return std::nullopt;
}

// Some templates take any role. Others pass over one that they do not know, such as "User", without a word.
void check_roles(const ChatTemplate::Impl& chat, const std::vector<Message>& messages, const ChatOptions& options) {
    std::set<std::string> unusual;
    for (const Message& message : messages) unusual.insert(message.role);
    for (const char* role : {"system", "user", "assistant", "tool"}) unusual.erase(role);
    if (unusual.empty()) return;
    const auto role = dropped_role(chat, {unusual.begin(), unusual.end()}, options);
    if (role && !dropped_role(chat, std::vector<std::string>(unusual.size(), "user"), options)) {
        fail(ErrorCode::invalid_argument,
             "{} leaves out a message with the role {}; use system, user, assistant or tool", chat.name(),
             excerpt(*role));
    }
}

// A template that never reads the tools gives the same prompt without them.
void check_tools(const ChatTemplate::Impl& chat, const std::vector<Message>& messages, const ChatOptions& options,
                 ArgumentForm form) {
    const auto ignores_tools = [&](const std::vector<Message>& conversation) {
        const auto with = try_render(chat, conversation, options, form);
        ChatOptions bare = options;
        bare.tools.clear();
        const auto without = try_render(chat, conversation, bare, form);
        return with && without && with->bytes() == without->bytes();
    };
    if (!options.tools.empty() && ignores_tools({{"user", "?"}}) && ignores_tools(messages)) {
        fail(ErrorCode::unsupported,
             "{} does not show the model its tools; leave them out, or use a model made for tools", chat.name());
    }
}

// From Qwen3.5 on, templates take a system message only as the first.
bool needs_one_system_message(const ChatTemplate::Impl& chat, const std::vector<Message>& messages,
                              const ChatOptions& options) {
    const auto accepts = [&](const char* role) {
        return try_render(chat, {{"user", "?"}, {"assistant", "?"}, {role, "?"}}, only_variables(options),
                          ArgumentForm::object)
            .has_value();
    };
    return std::ranges::count(std::span(messages).subspan(1), "system", &Message::role) > 0 && !accepts("system") &&
           accepts("user");
}

// Those at the start become one. Later ones stay in their places, which keeps the cache, as the user's.
std::vector<Message> with_one_system_message(const std::vector<Message>& messages) {
    std::vector<Message> result{messages.front()};
    for (const Message& message : std::span(messages).subspan(1)) {
        if (message.role != "system") {
            result.push_back(message);
        } else if (result.back().role == "system") {
            (result.back().content += '\n') += message.content;
        } else {
            result.push_back({"user", message.content});
        }
    }
    return result;
}

Text render_turns(const ChatTemplate::Impl& chat, const std::vector<Message>& messages, const ChatOptions& options) {
    if (needs_one_system_message(chat, messages, options))
        return render_turns(chat, with_one_system_message(messages), options);
    const ArgumentForm form = argument_form(chat, messages, options);
    check_tools(chat, messages, options, form);
    return render_with(chat, messages, options, form);
}

// A mark after the last message shows where it ends, however the template trims and closes it.
Text render_unfinished(const ChatTemplate::Impl& chat, std::vector<Message> messages, ChatOptions options) {
    constexpr std::string_view mark = "\uFDD0\uFDD1";  // noncharacters
    messages.back().content += mark;
    options.add_generation_prompt = false;
    const Text prompt = render_turns(chat, messages, options);
    const std::size_t end = prompt.bytes().rfind(mark);
    if (end == std::string_view::npos) {
        fail(ErrorCode::unsupported, "{} leaves out the last message, so it cannot be continued", chat.name());
    }
    return prompt.part(0, end);
}

Text render_prompt(const ChatTemplate::Impl& chat, const std::vector<Message>& messages, const ChatOptions& options) {
    if (messages.empty()) fail(ErrorCode::invalid_argument, "the conversation has no messages");
    check_size(messages, options);
    return drop_unknown_effort(options, [&](const ChatOptions& with) {
        check_roles(chat, messages, with);
        return with.continue_final_message ? render_unfinished(chat, messages, with)
                                           : render_turns(chat, messages, with);
    });
}

}  // namespace

std::string ChatTemplate::render(const std::vector<Message>& messages, const ChatOptions& options) const {
    return at_boundary({"render the conversation"},
                       [&] { return std::string(render_prompt(*impl_, messages, options).bytes()); });
}

std::vector<Token> ChatTemplate::encode(const std::vector<Message>& messages, const ChatOptions& options) const {
    return at_boundary({"encode the conversation"}, [&] {
        const Text prompt = render_prompt(*impl_, messages, options);
        return impl_->tokenizer.impl().encode(prompt.bytes(), {prompt.origins()}, /*add_bos=*/true);
    });
}

bool ChatTemplate::supports_tools(const ChatOptions& options) const {
    const char* tool = R"({"type": "function", "function": {"name": "sample_tool", "description": "?", "parameters":
        {"type": "object", "properties": {"x": {"type": "string", "description": "?"}}, "required": ["x"]}}})";
    return at_boundary({"try the chat template"}, [&] {
        ChatOptions trial = only_variables(options);
        trial.tools = {tool};
        const Text prompt = drop_unknown_effort(trial, [&](const ChatOptions& with) {
            return render_with(*impl_, {{"user", "?"}}, with, ArgumentForm::object);
        });
        const auto shows = [&](std::string_view text) { return prompt.bytes().find(text) != std::string_view::npos; };
        return shows("sample_tool") && shows("<tool_call>");
    });
}

}  // namespace qwenrt
