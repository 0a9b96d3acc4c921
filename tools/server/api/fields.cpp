#include "server/api/fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

namespace qwenrt::tools {
namespace {

constexpr std::size_t most_stops = 64;
constexpr std::size_t most_stop_bytes = 1024;

// llama.cpp bans a token with false.
float read_bias(const Parameter& bias) {
    return bias.json() == "false" ? -std::numeric_limits<float>::infinity() : bias.number(-100, 100);
}

// OpenAI's {"15": 1.5}, or llama.cpp's [[15, 1.5]].
std::map<Token, float> read_logit_bias(const Parameter& given) {
    std::map<Token, float> biases;
    if (given.is_list()) {
        for (const Parameter& entry : given.items()) {
            const std::vector<Parameter> pair = entry.items();
            if (pair.size() != 2) entry.reject("a token's id and its bias");
            biases[pair[0].integer(0, any_count)] += read_bias(pair[1]);
        }
        return biases;
    }
    for (const auto& [key, bias] : given.fields()) {
        Token token = 0;
        const auto [end, fault] = std::from_chars(key.data(), key.data() + key.size(), token);
        if (fault != std::errc() || end != key.data() + key.size() || token < 0) given.reject("keyed by tokens' ids");
        biases[token] += read_bias(bias);
    }
    return biases;
}

std::optional<int> read_effort(const Parameter& effort) {
    try {
        return reasoning_budget_for(effort.text());
    } catch (const Error&) {
        effort.reject("none, minimal, low, medium, high, xhigh or max");
    }
}

bool is_strict_tool(const std::string& tool) {
    const auto strict = Parameter::parse(tool).at("function").find("strict");
    return strict && strict->json() == "true";
}

}  // namespace

std::optional<int> read_limit(const Parameter& limit) {
    const int value = limit.integer(-1, any_count);
    return value < 0 ? std::nullopt : std::optional(value);
}

std::vector<Token> read_tokens(const Parameter& array) {
    std::vector<Token> tokens;
    for (const Parameter& token : array.items()) tokens.push_back(token.integer(0, any_count));
    return tokens;
}

std::vector<std::string> read_stops(const Parameter& given) {
    std::vector<std::string> stops;
    for (const Parameter& stop : given.is_text() ? std::vector{given} : given.items()) {
        if (stop.text().size() > most_stop_bytes) stop.reject(fmt::format("at most {} bytes", most_stop_bytes));
        if (!stop.text().empty()) stops.push_back(stop.text());
    }
    if (stops.size() > most_stops) given.reject(fmt::format("at most {} strings", most_stops));
    return stops;
}

void read_sampling(Parameter& body, GenerateOptions& options) {
    Sampling& sampling = options.sampling;
    if (const auto value = body.find("temperature")) sampling.temperature = value->number(0, 100);
    if (const auto value = body.find("top_k")) sampling.top_k = read_limit(*value).value_or(0);
    if (const auto value = body.find("top_p")) sampling.top_p = value->number(0, 1);
    if (const auto value = body.find("min_p")) sampling.min_p = value->number(0, 1);
    for (const char* name : {"repeat_penalty", "repetition_penalty"}) {
        if (const auto value = body.find(name)) sampling.repeat_penalty = value->number(0.01F, 100);
    }
    if (const auto value = body.find("presence_penalty")) sampling.presence_penalty = value->number(-2, 2);
    if (const auto value = body.find("frequency_penalty")) sampling.frequency_penalty = value->number(-2, 2);
    if (const auto seed = body.find("seed")) {
        sampling.seed = seed->json() == "-1" ? std::nullopt : std::optional(seed->bits());
    }
    if (const auto biases = body.find("logit_bias")) options.logit_bias = read_logit_bias(*biases);
    if (const auto ignore = body.find("ignore_eos")) options.ignore_eos = ignore->flag();
}

void read_thinking(Parameter& body, const std::optional<Parameter>& effort, GenerateOptions& options,
                   ChatOptions& chat) {
    if (const auto enable = body.find("enable_thinking")) chat.enable_thinking = enable->flag();
    if (auto variables = body.find("chat_template_kwargs")) {
        if (const auto enable = variables->find("enable_thinking")) chat.enable_thinking = enable->flag();
        chat.variables = variables->json();
    }
    if (chat.enable_thinking == true && options.reasoning_budget == 0) options.reasoning_budget.reset();
    if (effort) {
        options.reasoning_budget = read_effort(*effort);
        chat.reasoning_effort = effort->text();
        chat.enable_thinking = chat.enable_thinking.value_or(true);  // small Qwen3.5 models wait to be asked
    }
    if (const auto budget = body.find("reasoning_budget")) options.reasoning_budget = read_limit(*budget);
    if (chat.enable_thinking == false) options.reasoning_budget = 0;
    if (options.reasoning_budget == 0) chat.enable_thinking = false;
}

void continue_last_text(Conversation& conversation) {
    auto& [messages, chat] = conversation;
    if (messages.empty() || messages.back().role != "assistant" || !messages.back().tool_calls.empty()) return;
    chat.continue_final_message = !messages.back().content.empty() || messages.size() == 1;
    if (!chat.continue_final_message) messages.pop_back();
}

GrammarOptions& constrain_answer(ApiRequest& request, const Parameter& field) {
    if (!request.grammar_parameter.empty())
        field.reject(fmt::format("left out beside '{}'", request.grammar_parameter));
    request.grammar_parameter = field.path();
    return request.grammar ? *request.grammar : request.grammar.emplace();
}

void read_format(Parameter& format, const std::optional<Parameter>& schema, ApiRequest& request) {
    const Parameter type = format.at("type");
    if (type.text() == "text") return;
    if (type.text() != "json_object" && type.text() != "json_schema") type.reject("text, json_object or json_schema");
    if (!schema && type.text() == "json_schema") format.reject("sent with a schema");
    constrain_answer(request, format).json_schema = schema ? schema->json() : R"({"type": "object"})";
}

void constrain_calls(ApiRequest& request, const ChatOptions& chat, const ToolChoice& choice) {
    const bool needs_call = choice.required || !choice.name.empty();
    const auto is_chosen = [&](const std::string& tool) {
        return choice.name.empty() || Parameter::parse(tool).at("function").at("name").text() == choice.name;
    };
    if (needs_call && std::ranges::none_of(chat.tools, is_chosen)) {
        throw ParameterError("invalid_value", "'tool_choice' asks for a tool that is not among 'tools'", "tool_choice");
    }
    if (!choice.parallel) request.options.max_tool_calls = 1;
    if (!needs_call && std::ranges::none_of(chat.tools, is_strict_tool)) return;
    GrammarOptions& grammar = request.grammar ? *request.grammar : request.grammar.emplace();
    grammar.require_tool_call = needs_call;
    grammar.tool_name = choice.name;
}

}  // namespace qwenrt::tools
