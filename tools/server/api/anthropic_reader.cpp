// Anthropic's requests, in the library's terms.
#include <fmt/ranges.h>

#include "server/api/anthropic.h"
#include "server/api/fields.h"
#include "server/api/transcript.h"

namespace qwenrt::tools::anthropic {
namespace {

// Claude Code's first system block. It changes with each request, which would defeat the cache.
constexpr std::string_view billing_header = "x-anthropic-billing-header";

std::string read_text_block(Parameter& block) {
    if (const Parameter type = block.at("type"); type.text() != "text") type.unsupported("the model reads only text");
    return block.at("text").text();
}

void read_system(const Parameter& system, Transcript& transcript) {
    if (!system.is_list()) return transcript.add_text("system", system.text());
    for (Parameter& block : system.items()) {
        const std::string text = read_text_block(block);
        if (!text.starts_with(billing_header)) transcript.add_text("system", text);
    }
}

std::string read_tool_result(const std::optional<Parameter>& content) {
    if (!content) return "";
    if (!content->is_list()) return content->text();
    std::vector<std::string> texts;
    for (Parameter& block : content->items()) texts.push_back(read_text_block(block));
    return fmt::format("{}", fmt::join(texts, "\n"));
}

void read_block(Parameter& block, const std::string& role, Transcript& transcript) {
    const std::string type = block.at("type").text();
    const bool is_assistants = type == "thinking" || type == "redacted_thinking" || type == "tool_use";
    if ((is_assistants && role != "assistant") || (type == "tool_result" && role != "user")) {
        block.at("type").reject(fmt::format("a type that the {} writes", role));
    }
    if (type == "thinking") {
        transcript.add_reasoning(block.at("thinking").text());
    } else if (type == "tool_use") {
        transcript.add_call(block.at("id").text(), {block.at("name").text(), block.at("input").json()});
    } else if (type == "tool_result") {
        transcript.add_result(block.at("tool_use_id").text(), read_tool_result(block.find("content")));
    } else if (type != "redacted_thinking") {
        transcript.add_text(role, read_text_block(block));
    }
}

void read_turn(Parameter& turn, Transcript& transcript) {
    const Parameter role = turn.at("role");
    const Parameter content = turn.at("content");
    if (role.text() == "system") return read_system(content, transcript);
    if (role.text() != "user" && role.text() != "assistant") role.reject("user, assistant or system");
    if (!content.is_list()) return transcript.add_text(role.text(), content.text());
    for (Parameter& block : content.items()) read_block(block, role.text(), transcript);
}

Conversation read_turns(Parameter& body, const std::optional<std::string>& default_system) {
    Transcript transcript;
    if (const auto system = body.find("system")) read_system(*system, transcript);
    const Parameter turns = body.at("messages");
    for (Parameter& turn : turns.items()) read_turn(turn, transcript);
    Conversation conversation{transcript.take_messages(default_system), {}};
    continue_last_text(conversation);
    const std::vector<Message>& read = conversation.messages;
    if (read.empty() || read.back().role == "system") turns.reject("at least one message");
    return conversation;
}

// Clients that did not ask for thinking take the first block for the answer.
void read_thinking_mode(Parameter& body, const std::optional<Parameter>& effort, GenerateOptions& options,
                        ChatOptions& chat) {
    auto thinking = body.find("thinking");
    if (!thinking) {
        if (!options.reasoning_budget && !body.find("reasoning_budget")) chat.enable_thinking = false;
        return read_thinking(body, std::nullopt, options, chat);
    }
    const Parameter type = thinking->at("type");
    if (type.text() != "enabled" && type.text() != "adaptive" && type.text() != "disabled") {
        type.unsupported("send enabled, adaptive or disabled");
    }
    chat.enable_thinking = type.text() != "disabled";
    const auto budget = thinking->find("budget_tokens");
    if (budget) options.reasoning_budget = budget->integer(1, any_count);
    read_thinking(body, budget ? std::nullopt : effort, options, chat);
}

void read_tool_use(Parameter& body, ApiRequest& request, ChatOptions& chat) {
    if (const auto tools = body.find("tools")) {
        for (Parameter& tool : tools->items()) {
            if (const auto type = tool.find("type"); type && type->text() != "custom") {
                type->unsupported("the model can call only tools that have an input_schema");
            }
            chat.tools.push_back(describe_function(tool.at("name").text(), tool, "input_schema"));
        }
    }
    ToolChoice choice;
    if (auto given = body.find("tool_choice")) {
        const Parameter type = given->at("type");
        if (type.text() == "none") {
            chat.tools.clear();
        } else if (type.text() == "any" || type.text() == "tool") {
            choice.required = true;
            if (type.text() == "tool") choice.name = given->at("name").text();
        } else if (type.text() != "auto") {
            type.reject("auto, any, tool or none");
        }
        if (const auto is_single = given->find("disable_parallel_tool_use")) choice.parallel = !is_single->flag();
    }
    constrain_calls(request, chat, choice);
}

// Claude Code asks that thinking be kept or cleared, which here is the chat template's choice.
void check_context_edits(Parameter& body) {
    auto management = body.find("context_management");
    const auto edits = management ? management->find("edits") : std::nullopt;
    for (Parameter& edit : edits ? edits->items() : std::vector<Parameter>()) {
        const Parameter type = edit.at("type");
        if (!type.text().starts_with("clear_thinking")) type.unsupported("the server never shortens a conversation");
    }
}

void read_request(Parameter& body, const ServerSettings& settings, ApiRequest& request) {
    GenerateOptions& options = request.options;
    Conversation conversation = read_turns(body, settings.defaults.system);
    request.must_continue = true;
    if (const auto stream = body.find("stream")) request.streams = stream->flag();
    if (const auto limit = body.find("max_tokens")) options.max_tokens = limit->integer(0, any_count);
    if (const auto stops = body.find("stop_sequences")) options.stop = read_stops(*stops);
    read_sampling(body, options);
    auto output = body.find("output_config");
    read_thinking_mode(body, output ? output->find("effort") : std::nullopt, options, conversation.options);
    read_tool_use(body, request, conversation.options);
    request.prompts.emplace_back(std::move(conversation));
    for (auto wanted : {body.find("output_format"), output ? output->find("format") : std::nullopt}) {
        if (wanted) read_format(*wanted, wanted->find("schema"), request);
    }
    if (output) output->refuse_others();
    check_context_edits(body);
    body.refuse_others({"cache_control", "diagnostics", "inference_geo", "metadata", "model", "service_tier", "speed"});
    const Format format{settings.model_name, options.max_tokens};
    request.make_writer = [format](const Tokenizer&) { return make_writer(format); };
}

}  // namespace

const Endpoint messages{read_request, error_event};

}  // namespace qwenrt::tools::anthropic
