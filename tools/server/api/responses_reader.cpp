// Requests of the Responses API, in the library's terms.
#include <fmt/ranges.h>

#include <set>

#include "server/api/blocks.h"
#include "server/api/fields.h"
#include "server/api/responses.h"
#include "server/api/transcript.h"

namespace qwenrt::tools::responses {
namespace {

constexpr std::string_view keeps_nothing = "the server stores nothing, so send the whole conversation in 'input'";

// A string, or a list of parts.
std::string read_parts(const std::optional<Parameter>& content) {
    if (!content) return "";
    if (!content->is_list()) return content->text();
    static const std::set<std::string> types{"input_text", "output_text", "reasoning_text", "summary_text", "refusal"};
    std::vector<std::string> texts;
    for (Parameter& part : content->items()) {
        const Parameter type = part.at("type");
        if (!types.contains(type.text())) type.unsupported("the model reads only text");
        texts.push_back(part.at(type.text() == "refusal" ? "refusal" : "text").text());
    }
    return fmt::format("{}", fmt::join(texts, "\n"));
}

// Models know no namespaces, so they see one as the start of its tools' names.
std::string full_name(const std::optional<Parameter>& space, Parameter& tool) {
    constexpr std::size_t most_bytes = 256;  // since each of its tools repeats it
    if (space && space->text().size() > most_bytes) space->reject(fmt::format("at most {} bytes", most_bytes));
    const Parameter name = tool.at("name");
    if (name.text().empty()) name.reject("a name");
    return space ? fmt::format("{}__{}", space->text(), name.text()) : name.text();
}

void read_item(Parameter& item, Transcript& transcript) {
    const std::string type = item.find("type") ? item.at("type").text() : "message";
    if (type == "message") {
        const Parameter given = item.at("role");
        const auto role = standard_role(given.text());
        if (!role || role == "tool") given.reject("system, developer, user or assistant");
        transcript.add_text(*role, read_parts(item.at("content")));
    } else if (type == "reasoning") {
        const std::string thought = read_parts(item.find("content"));
        transcript.add_reasoning(thought.empty() ? read_parts(item.find("summary")) : thought);
    } else if (type == "function_call") {
        const std::string name = full_name(item.find("namespace"), item);
        transcript.add_call(item.at("call_id").text(), {name, read_parts(item.find("arguments"))});
    } else if (type == "function_call_output") {
        transcript.add_result(item.at("call_id").text(), read_parts(item.find("output")));
    } else {
        item.at("type").unsupported(type == "item_reference"
                                        ? keeps_nothing
                                        : "send message, reasoning, function_call or function_call_output");
    }
}

std::vector<Message> read_input(Parameter& body, const std::optional<std::string>& system) {
    Transcript transcript;
    if (const auto instructions = body.find("instructions")) transcript.add_text("system", instructions->text());
    const Parameter input = body.at("input");
    if (input.is_list()) {
        for (Parameter& item : input.items()) read_item(item, transcript);
    } else {
        transcript.add_text("user", input.text());
    }
    if (transcript.empty()) input.reject("at least one message");
    return transcript.take_messages(system);
}

// Returns those that the model is offered, in the request's form. Only functions can be, and Codex sends others too.
std::string read_functions(Parameter& body, ChatOptions& chat, Format& format) {
    const auto tools = body.find("tools");
    std::vector<std::string> offered;
    for (Parameter& tool : tools ? tools->items() : std::vector<Parameter>()) {
        const std::string type = tool.at("type").text();
        if (type != "function" && type != "namespace") continue;
        offered.push_back(tool.json());
        const auto space = type == "namespace" ? std::optional(tool.at("name")) : std::nullopt;
        for (Parameter& member : space ? tool.at("tools").items() : std::vector{tool}) {
            if (member.at("type").text() != "function") continue;
            const std::string name = full_name(space, member);
            if (space) format.namespaced[name] = {space->text(), member.at("name").text()};
            chat.tools.push_back(describe_function(name, member, "parameters"));
        }
    }
    return fmt::format("[{}]", fmt::join(offered, ","));
}

void read_offer(Parameter& body, ApiRequest& request, ChatOptions& chat, Format& format) {
    const std::string offered = read_functions(body, chat, format);
    ToolChoice choice;
    if (const auto parallel = body.find("parallel_tool_calls")) choice.parallel = parallel->flag();
    auto given = body.find("tool_choice");
    const std::string mode = given ? given->json() : R"("auto")";
    if (mode == R"("none")") {
        chat.tools.clear();
    } else if (mode == R"("required")") {
        choice.required = true;
    } else if (mode != R"("auto")") {
        if (given->is_text() || given->at("type").text() != "function") {
            given->unsupported("send auto, none, required or a function");
        }
        choice.name = full_name(given->find("namespace"), *given);
    }
    constrain_calls(request, chat, choice);
    format.settings =
        fmt::format(R"({{"tools":{},"tool_choice":{},"parallel_tool_calls":{}}})", offered, mode, choice.parallel);
}

// Clients look in a response for the format that they asked for.
std::string repeated_settings(Parameter& body, const std::string& model_name) {
    std::string settings = dump({{"model", model_name}, {"store", false}});
    for (const char* name :
         {"instructions", "max_output_tokens", "metadata", "reasoning", "temperature", "text", "top_p"}) {
        const auto value = body.find(name);
        settings =
            join_objects(std::move(settings), fmt::format(R"({{"{}":{}}})", name, value ? value->json() : "null"));
    }
    return settings;
}

void refuse_unsupported(Parameter& body) {
    for (const char* name : {"previous_response_id", "conversation", "prompt"}) {
        if (const auto state = body.find(name)) state->unsupported(keeps_nothing);
    }
    body.allow_only("background", "false");
    body.allow_only("top_logprobs", "0");
    if (const auto included = body.find("include")) {
        for (const Parameter& extra : included->items()) {
            if (extra.text() == "message.output_text.logprobs") extra.unsupported("use /v1/chat/completions");
        }
    }
}

void read_response(Parameter& body, const ServerSettings& settings, ApiRequest& request) {
    refuse_unsupported(body);
    GenerateOptions& options = request.options;
    Conversation conversation{read_input(body, settings.defaults.system), {}};
    continue_last_text(conversation);
    if (const auto stream = body.find("stream")) request.streams = stream->flag();
    if (const auto limit = body.find("max_output_tokens")) {
        options.max_tokens = read_limit(*limit).value_or(no_token_limit);
    }
    if (const auto stop = body.find("stop")) options.stop = read_stops(*stop);
    read_sampling(body, options);
    auto reasoning = body.find("reasoning");
    read_thinking(body, reasoning ? reasoning->find("effort") : std::nullopt, options, conversation.options);
    Format format;
    read_offer(body, request, conversation.options, format);
    request.prompts.emplace_back(std::move(conversation));
    if (auto text = body.find("text")) {
        if (auto wanted = text->find("format")) read_format(*wanted, wanted->find("schema"), request);
    }
    format.settings = join_objects(repeated_settings(body, settings.model_name), format.settings);
    request.kept_bytes = format.settings.size();
    // `max_tool_calls` counts only hosted tools. Whatever `truncation` allows, a prompt that is too long is refused.
    body.refuse_others({"client_metadata", "max_tool_calls", "model", "prompt_cache_options", "prompt_cache_retention",
                        "safety_identifier", "service_tier", "store", "stream_options", "truncation", "user"});
    request.make_writer = [format = std::move(format)](const Tokenizer&) { return make_writer(format); };
}

}  // namespace

const Endpoint create{read_response, error_event};

}  // namespace qwenrt::tools::responses
