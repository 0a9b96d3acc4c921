#include "server/prompts.h"

#include <algorithm>

#include "common/console.h"
#include "server/memory.h"

namespace qwenrt::tools {
namespace {

// Front ends offer their tools to every model.
void fit_tools(Conversation& conversation, bool needs_call, const ChatTemplate& chat_template, Service& service) {
    auto& [messages, chat] = conversation;
    const bool has_calls = std::ranges::any_of(messages, [](const Message& one) { return !one.tool_calls.empty(); });
    if ((!has_calls && chat.tools.empty()) || chat_template.supports_tools(chat)) return;
    constexpr std::string_view reason = "this model's chat template has no tools in Qwen's format";
    if (has_calls || needs_call) {
        const char* name = has_calls ? "tool_calls" : "tool_choice";
        throw ApiError(400, "unsupported_parameter", fmt::format("'{}' is not supported: {}", name, reason), name);
    }
    std::call_once(service.tools_left_out, [&] { notice("warning: requests' tools are left out: {}", reason); });
    chat.tools.clear();
}

// The server's variables, for those that the request does not set.
void add_default_variables(const std::optional<std::string>& defaults, ChatOptions& chat) {
    if (!defaults) return;
    const std::string given = chat.variables.value_or("{}");
    const RoomForJson room(given);
    Json variables = Json::parse(*defaults);
    variables.update(Json::parse(given));
    chat.variables = dump(variables);
}

// A grammar starts at the first token that the model writes, so the text that it binds cannot have begun. Agent
// frameworks ask for a structured answer right after the assistant's prose, and mean a new turn.
void fit_continuation(Conversation& conversation, const ApiRequest& request) {
    if (!request.grammar || !conversation.options.continue_final_message) return;
    constexpr std::string_view closing_tag = "</think>";
    std::string_view start = conversation.messages.back().content;
    if (start.starts_with("<think>")) {
        const std::size_t end = start.find(closing_tag);
        start = end == std::string_view::npos ? "" : start.substr(end + closing_tag.size());
    }
    const std::size_t call = start.rfind("<tool_call>");
    const bool binds_call = !conversation.options.tools.empty() && call != std::string_view::npos &&
                            start.find("</tool_call>", call) == std::string_view::npos;
    const bool binds_answer =
        !request.grammar_parameter.empty() && start.find_first_not_of(" \n") != std::string_view::npos;
    if (!binds_answer && !binds_call) return;
    if (binds_answer && !request.must_continue) {
        conversation.options.continue_final_message = false;
        return;
    }
    const std::string name = binds_answer ? request.grammar_parameter : "tools";
    throw ApiError(400, "unsupported_parameter",
                   fmt::format("'{}' cannot bind text that has begun, and the assistant's last message would be "
                               "continued; leave that message out, or add one of the user's",
                               name),
                   name);
}

std::vector<Token> encode_prompt(Prompt prompt, const std::string& infill_parameter, const Model& model) {
    if (const auto* conversation = std::get_if<Conversation>(&prompt)) {
        return model.chat_template().encode(conversation->messages, conversation->options);
    }
    const auto encode_raw = [&](std::string_view text) {
        return model.tokenizer().encode(text, {.parse_control = true, .add_bos = true});
    };
    if (const auto* text = std::get_if<std::string>(&prompt)) return encode_raw(*text);
    if (const auto* code = std::get_if<Infill>(&prompt)) {
        try {
            return encode_infill(model.tokenizer(), *code);
        } catch (const Error& error) {
            if (error.code() != ErrorCode::unsupported) throw;
            if (infill_parameter.empty()) return encode_raw(code->prefix);
            throw ApiError::blaming(infill_parameter, error);
        }
    }
    return std::get<std::vector<Token>>(std::move(prompt));
}

}  // namespace

std::vector<std::vector<Token>> encode_prompts(ApiRequest& request, const Model& model, Service& service) {
    const auto& grammar = request.grammar;
    std::vector<std::vector<Token>> encoded;
    for (Prompt& prompt : request.prompts) {
        if (auto* conversation = std::get_if<Conversation>(&prompt)) {
            add_default_variables(service.settings.defaults.template_variables, conversation->options);
            fit_tools(*conversation, grammar && grammar->require_tool_call, model.chat_template(), service);
            fit_continuation(*conversation, request);
            request.options.tools = conversation->options.tools;
            // Both need to know where the reasoning ends, whatever --reasoning-format says.
            if (request.options.reasoning_budget > 0 || grammar) request.options.split_reasoning = true;
        }
        encoded.push_back(encode_prompt(std::move(prompt), request.infill_parameter, model));
    }
    if (request.options.tools.empty()) request.options.max_tool_calls = 0;
    return encoded;
}

std::optional<GrammarOptions> complete_grammar(ApiRequest& request) {
    std::optional<GrammarOptions> grammar = std::move(request.grammar);
    const GenerateOptions& options = request.options;
    if (!grammar || (options.tools.empty() && request.grammar_parameter.empty())) return std::nullopt;
    grammar->tools = options.tools;
    grammar->parallel_tool_calls = options.max_tool_calls != 1;
    grammar->cache_salt = options.cache_salt;
    return grammar;
}

}  // namespace qwenrt::tools
