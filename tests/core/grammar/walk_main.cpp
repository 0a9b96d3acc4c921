// grammar-walk MODEL: answers each line of JSON, which holds a grammar's options, with one that holds random answers.
#include <iostream>
#include <nlohmann/json.hpp>

#include "core/grammar/walk.h"

namespace {

using namespace qwenrt;
using nlohmann::json;
using Texts = std::vector<std::string>;

json answer(const Tokenizer& tokenizer, const json& request) {
    const auto text = [&](const char* key) -> std::optional<std::string> {
        return request.contains(key) ? std::optional(request[key].get<std::string>()) : std::nullopt;
    };
    const GrammarOptions options{.json_schema = text("schema"),
                                 .gbnf = text("gbnf"),
                                 .regex = text("regex"),
                                 .tools = request.value("tools", Texts()),
                                 .require_tool_call = request.value("required", false),
                                 .tool_name = request.value("name", ""),
                                 .parallel_tool_calls = request.value("parallel", true)};
    const ChatTemplate chat =
        test::chat_with_form(tokenizer, request.value("xml", false) ? CallForm::xml : CallForm::json);
    const Grammar grammar = Grammar::compile(chat, options);
    test::Walker walker(tokenizer, request.value("seed", 1));

    json reply{{"walks", json::array()}, {"can_write", json::array()}};
    for (const std::string& one : request.value("texts", Texts()))
        reply["can_write"].push_back(walker.can_write(grammar, one));
    for (int walk = request.value("walks", 0); walk > 0; --walk) {
        const auto tokens = walker.walk(grammar, 1000, request.value("lures", Texts()));
        if (!tokens) continue;
        std::string bytes;
        for (const Token token : *tokens) bytes += tokenizer.bytes(token);
        const Result result = test::read_back(chat, options.tools, *tokens);
        json calls = json::array();
        for (const ToolCall& call : result.tool_calls) calls.push_back(Texts{call.name, call.arguments});
        reply["walks"].push_back({{"raw", bytes}, {"text", result.text}, {"calls", calls}});
    }
    return reply;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 2) throw std::invalid_argument("usage: grammar-walk MODEL");
    const Tokenizer tokenizer = Tokenizer::load(argv[1]);
    for (std::string line; std::getline(std::cin, line); std::cout << '\n' << std::flush) {
        try {
            std::cout << answer(tokenizer, json::parse(line));  // throws for bad UTF-8
        } catch (const Error& error) {
            std::cout << json{{"error", error.what()}, {"unsupported", error.code() == ErrorCode::unsupported}};
        }
    }
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
