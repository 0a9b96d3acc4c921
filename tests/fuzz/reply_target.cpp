// From a model's text to reasoning, an answer and tool calls.
#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/text/output_parser.h"
#include "fuzz/harness.h"
#include "fuzz/targets.h"
#include "tokenizer/chat_template_impl.h"

namespace qwenrt::fuzz {
namespace {

// Checks the syntax alone: JSON puts no bound on a number, and lets an escape be half a character.
bool is_json_object(std::string text) {
    for (std::size_t at = 1; at < text.size(); ++at) {
        if (text[at - 1] == 'u' && (text[at] == 'd' || text[at] == 'D')) text[at] = 'a';
    }
    try {
        return nlohmann::json::parse(text).is_object();
    } catch (const nlohmann::json::out_of_range&) {
        return true;
    } catch (const nlohmann::json::parse_error&) {
        return false;
    }
}

std::size_t count_calls(std::string_view input, const char* chat_template, bool model_ended) {
    static const Tokenizer bytes = Tokenizer::load("data/tiny-qwen2");
    const ChatTemplate chat(std::make_shared<const ChatTemplate::Impl>(
        ChatTemplate::Impl{.tokenizer = bytes, .source = "fuzz", .text = chat_template}));
    const char* tool = R"({"name": "f", "parameters": {"properties": {"text": {"type": "string"}, "list": {}}}})";
    OutputParser parser(chat, {.tools = {tool}}, /*reasoning_opened=*/false);

    Result streamed;
    const auto collect = [&](const Piece& piece) {
        expect_utf8(piece.text);
        (piece.is_reasoning ? streamed.reasoning : streamed.text) += piece.text;
        if (!piece.tool_call) return;
        const auto& [index, name, arguments] = *piece.tool_call;
        expect_utf8(arguments);
        if (!name.empty()) streamed.tool_calls.push_back({name, ""});
        expect(index + 1 == std::ssize(streamed.tool_calls), "a call's name comes first, and once");
        streamed.tool_calls.back().arguments += arguments;
    };
    for (const char byte : input) {
        parser.append({{*bytes.find({&byte, 1})}});
        parser.stream(collect);
    }
    parser.finish(model_ended);
    parser.stream(collect);

    Result result;
    parser.move_into(result);
    expect(streamed.text == result.text && streamed.reasoning == result.reasoning, "the pieces add up to the text");
    for (const ToolCall& call : result.tool_calls) {
        const auto is_same = [&](const ToolCall& one) {
            return one.name == call.name && one.arguments == call.arguments;
        };
        expect(std::ranges::any_of(streamed.tool_calls, is_same), "the pieces add up to each call");
        expect(is_json_object(call.arguments), "arguments are a JSON object");
    }
    return result.tool_calls.size();
}

}  // namespace

void reply(std::string_view input) {
    std::size_t calls = 0;
    for (const char* chat_template : {"", "<function="}) {
        for (const bool model_ended : {false, true}) calls += count_calls(input, chat_template, model_ended);
    }
    if (calls == 0) throw Error(ErrorCode::invalid_argument, "the reply has no call");
}

}  // namespace qwenrt::fuzz
