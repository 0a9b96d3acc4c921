// OpenAI's requests, in the library's terms.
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
    const bool has_start = messages.back().role == "assistant" && messages.back().tool_calls.empty();
    if (has_start && messages.back().content.empty() && messages.size() > 1) {
        messages.pop_back();
        return;
    }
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
    if (system && messages.front().role != "system") messages.insert(messages.begin(), {"system", *system});

    GenerateOptions& options = request.options;
    read_thinking(body, body.find("reasoning_effort"), options, chat);
    read_tools(body, request, chat);
    if (const auto limit = body.find("max_completion_tokens"))
        options.max_tokens = read_limit(*limit).value_or(no_token_limit);
    if (const auto wanted = body.find("logprobs"); wanted && wanted->flag()) options.logprobs = 0;
    if (const auto top = body.find("top_logprobs"); top && top->integer(0, most_logprobs) > 0) {
        if (!options.logprobs) top->reject("sent with \"logprobs\": true");
        options.logprobs = top->integer(0, most_logprobs);
    }
    if (auto format = body.find("response_format")) {
        auto wrapper = format->find("json_schema");
        read_format(*format, (wrapper ? *wrapper : *format).find("schema"), request);
    }
    body.allow_only("modalities", R"(["text"])");
}

void read_text_prompt(Parameter& body, ApiRequest& request) {
    Parameter prompt = body.at("prompt");
    if (prompt.is_list()) {
        const std::vector<Parameter> batch = prompt.items();
        if (batch.empty()) prompt.reject("a string, or an array of tokens");
        if (!batch.front().is_integer() && batch.size() > 1) prompt.unsupported("send one prompt in each request");
        if (!batch.front().is_integer()) prompt = batch.front();
    }
    if (prompt.is_list()) {
        auto& tokens = std::get<std::vector<Token>>(request.prompts.emplace_back(std::vector<Token>()));
        for (const Parameter& token : prompt.items()) tokens.push_back(token.integer(0, any_count));
    } else {
        request.prompts.emplace_back(prompt.text());
    }
    request.options.split_reasoning = false;
    request.options.reasoning_budget.reset();
    if (const auto top = body.find("logprobs")) request.options.logprobs = top->integer(0, most_logprobs);
    body.allow_only("best_of", "1");
    body.allow_only("echo", "false");
    body.allow_only("suffix", R"("")");
}

template <bool is_chat>
void read_completion(Parameter& body, const ServerSettings& settings, ApiRequest& request) {
    GenerateOptions& options = request.options;
    Format format{settings.model_name, is_chat};
    if (!is_chat && !options.max_tokens) options.max_tokens = default_text_tokens;
    if (const auto limit = body.find("max_tokens")) options.max_tokens = read_limit(*limit).value_or(no_token_limit);
    if (const auto stop = body.find("stop")) options.stop = read_stops(*stop);
    if (const auto stream = body.find("stream")) request.streams = stream->flag();
    if (auto stream_options = body.find("stream_options")) {
        if (const auto usage = stream_options->find("include_usage")) format.streams_usage = usage->flag();
    }
    read_sampling(body, options);
    body.allow_only("n", "1");
    if (is_chat) {
        read_chat(body, settings.defaults.system, request);
    } else {
        read_text_prompt(body, request);
    }
    body.refuse_others({"keep_alive", "metadata", "model", "prediction", "prompt_cache_retention", "safety_identifier",
                        "service_tier", "store", "user"});
    format.streams = request.streams;
    format.has_logprobs = options.logprobs.has_value();
    request.make_writer = [format](const Tokenizer& tokenizer) { return make_writer(format, tokenizer); };
}

}  // namespace

const Endpoint chat_completions{read_completion<true>, error_event};
const Endpoint text_completions{read_completion<false>, error_event};

}  // namespace qwenrt::tools::openai
