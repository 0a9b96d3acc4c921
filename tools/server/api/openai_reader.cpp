// OpenAI's requests, in the library's terms.
#include "server/api/completion_fields.h"
#include "server/api/fields.h"
#include "server/api/openai.h"

namespace qwenrt::tools::openai {
namespace {

constexpr int default_text_tokens = 16;  // OpenAI's

ToolChoice read_tool_choice(Parameter& given) {
    if (!given.is_text()) {
        given.allow_only("type", R"("function")");
        const Parameter name = given.at("function").at("name");
        if (name.text().empty()) name.reject("a name");
        return {.required = true, .name = name.text()};
    }
    if (given.text() != "auto" && given.text() != "required") given.reject("none, auto, required or a function");
    return {.required = given.text() == "required"};
}

void read_tools(Parameter& body, ApiRequest& request, ChatOptions& chat) {
    auto given = body.find("tool_choice");
    const auto parallel = body.find("parallel_tool_calls");
    const auto tools = body.find("tools");
    if (given && given->json() == R"("none")") return;
    ToolChoice choice = given ? read_tool_choice(*given) : ToolChoice();
    choice.parallel = !parallel || parallel->flag();
    for (Parameter& tool : tools ? tools->items() : std::vector<Parameter>()) {
        tool.allow_only("type", R"("function")");
        Parameter function = tool.at("function");
        if (const Parameter name = function.at("name"); name.text().empty()) name.reject("a name");
        if (const auto strict = function.find("strict")) std::ignore = strict->flag();
        chat.tools.push_back(tool.json());
    }
    constrain_calls(request, chat, choice);
}

// The assistant's last message is the start of the answer, unless vLLM's two fields say otherwise.
void read_continuation(Parameter& body, Conversation& conversation) {
    auto& [messages, chat] = conversation;
    const auto continues = body.find("continue_final_message");
    const auto opens_turn = body.find("add_generation_prompt");
    const std::size_t count = messages.size();
    continue_last_text(conversation);
    if (messages.size() < count) return;
    const bool has_start = chat.continue_final_message;
    if (opens_turn) chat.add_generation_prompt = opens_turn->flag();
    chat.continue_final_message = continues ? continues->flag() : has_start && !(opens_turn && opens_turn->flag());
    if (chat.continue_final_message && !has_start) continues->reject("false unless the assistant's text comes last");
}

void read_chat(Parameter& body, const std::optional<std::string>& system, ApiRequest& request) {
    auto& conversation = std::get<Conversation>(request.prompts.emplace_back(Conversation()));
    auto& [messages, chat] = conversation;
    const Parameter entries = body.at("messages");
    for (Parameter& entry : entries.items()) {
        const Parameter role = entry.at("role");
        if (!standard_role(role.text())) role.reject("system, developer, user, assistant or tool");
        messages.push_back(read_message(entry));
    }
    if (messages.empty()) entries.reject("at least one message");
    read_continuation(body, conversation);
    request.must_continue = body.find("continue_final_message") || !chat.add_generation_prompt;
    if (system && messages.front().role != "system") messages.insert(messages.begin(), {"system", *system});

    GenerateOptions& options = request.options;
    read_thinking(body, body.find("reasoning_effort"), options, chat);
    read_tools(body, request, chat);
    if (const auto wanted = body.find("logprobs"); wanted && wanted->flag()) options.logprobs = 0;
    if (const auto top = body.find("top_logprobs"); top && top->integer(0, most_logprobs) > 0) {
        if (!options.logprobs) top->reject("sent with \"logprobs\": true");
        options.logprobs = top->integer(0, most_logprobs);
    }
    body.allow_only("modalities", R"(["text"])");
}

void read_text_prompts(Parameter& body, ApiRequest& request, Format& format) {
    GenerateOptions& options = request.options;
    if (!options.max_tokens) options.max_tokens = default_text_tokens;
    if (const auto top = body.find("logprobs")) options.logprobs = top->integer(0, most_logprobs);
    body.allow_only("best_of", "1");
    const Parameter given = body.at("prompt");
    const auto echo = body.find("echo");
    const bool echoes = echo && echo->flag();
    // Some clients always send an empty suffix, so that one is never a reason to refuse.
    if (const auto suffix = body.find("suffix"); suffix && (!suffix->text().empty() || (given.is_text() && !echoes))) {
        body.allow_only("echo", "false");
        if (!suffix->text().empty()) request.infill_parameter = suffix->path();
        return set_infill({given.text(), suffix->text()}, request);
    }
    read_raw_prompts(given, request);
    if (!echoes) return;
    options.prompt_logprobs = options.logprobs.has_value();
    for (const Prompt& prompt : request.prompts) {
        const auto* text = std::get_if<std::string>(&prompt);
        format.echoes.push_back(text != nullptr ? std::optional(*text) : std::nullopt);
        if (text != nullptr) request.kept_bytes += text->size();
    }
}

template <bool is_chat>
void read_completion(Parameter& body, const ServerSettings& settings, ApiRequest& request) {
    Format format{settings.model_name, is_chat};
    if (auto stream_options = body.find("stream_options")) {
        if (const auto usage = stream_options->find("include_usage")) format.streams_usage = usage->flag();
    }
    if (is_chat) {
        read_chat(body, settings.defaults.system, request);
    } else {
        read_text_prompts(body, request, format);
    }
    read_completion_fields(body, request);
    request.make_writer = [format](const Tokenizer& tokenizer) { return make_writer(format, tokenizer); };
}

}  // namespace

const Endpoint chat_completions{read_completion<true>, error_event};
const Endpoint text_completions{read_completion<false>, error_event};

}  // namespace qwenrt::tools::openai
