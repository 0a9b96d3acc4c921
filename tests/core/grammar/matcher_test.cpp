#include <fmt/core.h>

#include <future>

#include "core/grammar/walk.h"
#include "core/text/grammar/gbnf_rules.h"
#include "core/text/grammar/time_limit.h"
#include "support/catch.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt::test {
namespace {

// After the 256 bytes.
constexpr Token end_of_text = 256, turn_start = 257, call_tag = 258, two_letters = 259, token_count = 260;

Tokenizer byte_tokenizer(std::string_view last_token = "ab") {
    Vocabulary vocabulary("test");
    for (int byte = 0; byte < 256; ++byte)
        vocabulary.set(byte, std::string(1, static_cast<char>(byte)), TokenKind::normal);
    vocabulary.set_added(end_of_text, "<|endoftext|>", /*special=*/true);
    vocabulary.set_added(turn_start, "<|im_start|>", /*special=*/true);
    vocabulary.set_added(call_tag, "<tool_call>", /*special=*/true);
    vocabulary.set(two_letters, last_token, TokenKind::normal);
    vocabulary.finish();
    TokenizerParts parts{.vocabulary = std::move(vocabulary),
                         .merges = fmt::format("{} {}\n", last_token[0], last_token[1])};
    parts.rules = Tokenizer::load("data/tiny-qwen2").impl().rules;
    return Tokenizer(std::make_shared<const Tokenizer::Impl>(std::move(parts)));
}

GrammarMatcher matcher_for(const GrammarOptions& options, int rows = token_count,
                           std::vector<Token> ends = {end_of_text}) {
    static const ChatTemplate chat = chat_with_form(byte_tokenizer(), CallForm::json);
    return {Grammar::compile(chat, options), chat.impl().tokenizer, rows, ends};
}

std::vector<Token> allowed(GrammarMatcher& matcher) {
    std::vector<std::uint32_t> mask(matcher.mask_words(), ~0U);
    matcher.fill(mask);
    std::vector<Token> tokens;
    for (Token token = 0; token < 32 * std::ssize(mask); ++token) {
        if (has_bit(mask, token)) tokens.push_back(token);
    }
    return tokens;
}

bool allows(GrammarMatcher& matcher, Token token) { return std::ranges::count(allowed(matcher), token) == 1; }

void accept_all(GrammarMatcher& matcher, std::string_view bytes) {
    for (const unsigned char byte : bytes) {
        const bool is_accepted = matcher.accept(byte);  // outside REQUIRE, which would catch an error
        REQUIRE(is_accepted);
    }
}

using Tokens = std::vector<Token>;

}  // namespace

TEST_CASE("end tokens come exactly where the text may end, and can be taken back") {
    GrammarMatcher matcher = matcher_for({.regex = "ab?c?"}, token_count, {'c', end_of_text});
    CHECK(allowed(matcher) == Tokens{'a', two_letters});
    CHECK_FALSE(matcher.accept(end_of_text));
    CHECK_FALSE(matcher.accept('b'));
    REQUIRE(matcher.accept('a'));
    CHECK(allowed(matcher) == Tokens{'b', 'c', end_of_text});
    REQUIRE(matcher.accept('c'));
    CHECK(allowed(matcher) == Tokens{'c', end_of_text});
    CHECK_FALSE(matcher.accept('b'));
    matcher.rollback(2);
    CHECK(allowed(matcher) == Tokens{'a', two_letters});
}

TEST_CASE("a mask covers the model's rows, be they more or fewer than the tokens") {
    GrammarMatcher more = matcher_for({.regex = "(ab)?"}, 400, {399});
    CHECK(allowed(more) == Tokens{'a', two_letters, 399});
    CHECK_FALSE(more.accept(398));
    GrammarMatcher fewer = matcher_for({.regex = "(ab)?"}, two_letters);
    CHECK(allowed(fewer) == Tokens{'a', end_of_text});
    CHECK_FALSE(fewer.accept(two_letters));
    GrammarMatcher endless = matcher_for({.regex = ""}, token_count, {});
    CHECK_THROWS_WITH(allowed(endless), ContainsSubstring("allows none"));
}

TEST_CASE("a control token is text only if it is a tag that the grammar names") {
    GrammarMatcher any_text = matcher_for({.regex = ".*"});
    GrammarMatcher prose = matcher_for({.tools = {R"({"name": "f"})"}});
    for (GrammarMatcher* matcher : {&any_text, &prose}) {
        CHECK_FALSE(allows(*matcher, turn_start));
        CHECK_FALSE(matcher->accept(turn_start));
        CHECK(allows(*matcher, call_tag) == (matcher == &prose));
        CHECK(matcher->accept(call_tag) == (matcher == &prose));
    }
    CHECK(prose.forced_text() == "\n{\"name\": \"f\", \"arguments\": {");
}

TEST_CASE("free text stays UTF-8") {
    GrammarMatcher prose = matcher_for({.tools = {R"({"name": "f"})"}});
    CHECK_FALSE(allows(prose, 0x80));
    CHECK_FALSE(allows(prose, 0xC0));
    accept_all(prose, "\xED");
    CHECK(allowed(prose).front() == 0x80);
    CHECK(allowed(prose).back() == 0x9F);  // no surrogate, and no end
    CHECK_FALSE(prose.accept('a'));
    prose.rollback(1);
    CHECK(allows(prose, end_of_text));
}

TEST_CASE("keys and punctuation are forced, in whole characters") {
    GrammarMatcher matcher = matcher_for(
        {.json_schema =
             R"({"properties": {"a": {"type": "boolean"}, "名": {"enum": ["é", "è"]}}, "required": ["a", "名"]})"});
    CHECK(matcher.forced_text() == R"({"a": )");
    accept_all(matcher, R"({"a": t)");
    CHECK(matcher.forced_text() == R"(rue, "名": ")");
    accept_all(matcher, "rue, \"\xE5");
    CHECK(matcher.forced_text().empty());
}

TEST_CASE("compiled grammars are shared within a salt, and only the recent ones are kept") {
    const Tokenizer tokenizer = byte_tokenizer();
    const auto compiled = [&](std::optional<std::string> salt) {
        return Grammar::compile(tokenizer, {.regex = "a+", .cache_salt = std::move(salt)});
    };
    const Grammar first = compiled("");
    CHECK(&compiled("").impl() == &first.impl());
    CHECK(&compiled("other").impl() != &first.impl());
    CHECK(&compiled(std::nullopt).impl() != &first.impl());
    const auto compile_many = [&](int from) {
        for (int salt = from; salt < from + 128; ++salt) compiled(std::to_string(salt));
    };
    auto other_thread = std::async(std::launch::async, compile_many, 128);
    compile_many(0);
    other_thread.get();
    CHECK(&compiled("").impl() != &first.impl());
}

TEST_CASE("a grammar serves any tokenizer with the same tokens, and no other") {
    const Grammar grammar = Grammar::compile(byte_tokenizer(), {.regex = "ab"});
    CHECK(GrammarMatcher(grammar, byte_tokenizer(), token_count, {}).accept(two_letters));
    CHECK_THROWS_WITH(GrammarMatcher(grammar, byte_tokenizer("ba"), token_count, {}),
                      ContainsSubstring("another model"));
}

TEST_CASE("a time limit interrupts xgrammar") {
    const grammar::PreparedVocabulary vocabulary(byte_tokenizer());
    const std::string rules = "root ::= [^a]{1,100} [^b]{1,100}";
    CHECK_NOTHROW(vocabulary.compile(rules));
    grammar::TimeBudget spent{/*seconds=*/-1, "too slow"};
    const grammar::TimeLimit limit(spent);
    CHECK_THROWS_WITH(vocabulary.compile(rules), ContainsSubstring("too slow"));
}

TEST_CASE("a string of llama.cpp's converter is counted, and has no rule for each length") {
    const std::string_view gbnf = R"(root ::= "\"" char{1,100} "\"" " "?
                                     char ::= [^"\\] | [\\] (["n] | "u" [0-9a-f]{4}))";
    grammar::Rules rules;
    const std::string ebnf = rules.finish(grammar::gbnf_rules(rules, gbnf));
    CHECK_THAT(ebnf, ContainsSubstring(grammar::stand_in_prefix));
    CHECK(std::ranges::count(ebnf, '\n') < 10);
}

TEST_CASE("the time of slow tokens adds up") {
    GrammarMatcher matcher = matcher_for({.gbnf = R"(root ::= root root | "a")"});
    CHECK_THROWS_WITH(accept_all(matcher, std::string(100'000, 'a')), ContainsSubstring("limit of 20 ms a token"));
}

TEST_CASE("the mark that ends a counted answer is never written or forced") {
    GrammarMatcher matcher = matcher_for({.regex = "[^a]{1,3}a|b"});
    CHECK_FALSE(allows(matcher, 0));
    CHECK_FALSE(matcher.accept(0));
    accept_all(matcher, "xyz");
    CHECK(matcher.forced_text() == "a");
}

}  // namespace qwenrt::test
