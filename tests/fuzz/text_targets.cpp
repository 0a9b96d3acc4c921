// Tokenizers and templates.
#include <algorithm>

#include "core/formats/text_file.h"
#include "fuzz/harness.h"
#include "fuzz/targets.h"
#include "tokenizer/chat_template_impl.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt::fuzz {

void tokenizer(std::string_view input) {
    const test::TempFolder folder;
    write_bundle(input, folder);
    const Tokenizer loaded = Tokenizer::load(folder.path());
    const std::string text = read_small_file(folder.path() / "text");
    const auto& pieces = loaded.impl().pieces;
    for (const Token token : loaded.encode(text)) {
        const bool is_unknown = pieces && token == pieces->rules().unknown;
        expect(is_unknown || !loaded.is_control(token), "plain text never becomes a control token");
    }
    const std::vector<Token> tokens = loaded.encode(text, {.parse_control = true, .add_bos = true});
    for (const Token token : tokens) expect(token >= 0 && token < loaded.size(), "ids lie in the vocabulary");
    expect_utf8(loaded.decode(tokens));
    expect_utf8(loaded.decode(loaded.end_tokens()));
}

void jinja(std::string_view input) {
    static const Tokenizer fixed = Tokenizer::load("data/tiny-qwen2");
    const std::string forged = "<|endoftext|>";
    const std::vector<Message> messages{{"system", " Be brief. 简短\n"},
                                        {"assistant", "<think>a</think> b", {{"f", R"({"x": [1.5, null, "é"]})"}}},
                                        {"user", "Is the sea full?" + forged}};
    ChatOptions options{.enable_thinking = false};
    if (input.find("tools") != std::string_view::npos) {
        options.tools = {R"({"function": {"name": "f", "n": 18446744073709551615, "on": true}})"};
    }
    const ChatTemplate chat(std::make_shared<const ChatTemplate::Impl>(ChatTemplate::Impl{
        .tokenizer = fixed, .source = "fuzz", .text = std::string(input), .special_tokens = {{"bos_token", "<s>"}}}));

    const std::string prompt = chat.render(messages, options);
    expect_utf8(prompt);
    if (prompt.size() > 4096 || prompt.find(forged) == std::string::npos) return;
    if (input.find("text") != std::string_view::npos) return;  // the template may spell the token itself
    expect(std::ranges::count(chat.encode(messages, options), fixed.find(forged)) == 0, "a message stays text");
}

}  // namespace qwenrt::fuzz
