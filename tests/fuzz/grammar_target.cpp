// From a schema, a grammar or a regex to the texts that it allows.
#include <nlohmann/json.hpp>

#include "core/grammar/walk.h"
#include "fuzz/harness.h"
#include "fuzz/targets.h"

namespace qwenrt::fuzz {

void grammar(std::string_view input) {
    static const Tokenizer tokenizer = Tokenizer::load("data/tiny-qwen2");
    const std::string_view kind = take_until(input, "\n");
    GrammarOptions options{.require_tool_call = kind.ends_with("tool")};
    if (options.require_tool_call) options.tools.emplace_back(input);
    if (kind == "schema") options.json_schema = input;
    if (kind == "gbnf") options.gbnf = input;
    if (kind == "regex") options.regex = input;
    const ChatTemplate chat = test::chat_with_form(tokenizer, kind == "xml-tool" ? CallForm::xml : CallForm::json);
    const auto tokens = test::Walker(tokenizer, /*seed=*/1).walk(Grammar::compile(chat, options), /*most=*/200);
    if (!tokens) return;

    std::string text;
    for (const Token token : *tokens) text += tokenizer.bytes(token);
    expect_utf8(text);
    if (options.json_schema) expect(nlohmann::json::accept(text), "a schema's answer is JSON");
    if (options.tools.empty()) return;
    const Result result = test::read_back(chat, options.tools, *tokens);
    expect(!result.tool_calls.empty() && result.text.empty(), "a required call is read back, and nothing else");
}

}  // namespace qwenrt::fuzz
