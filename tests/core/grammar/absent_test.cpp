#include "qwenrt/grammar.h"
#include "support/catch.h"

TEST_CASE("a build without xgrammar names the remedy") {
    const auto tokenizer = qwenrt::Tokenizer::load("data/tiny-qwen2");
    CHECK_THROWS_WITH(qwenrt::Grammar::compile(tokenizer, {.regex = "a"}), ContainsSubstring("-DQWENRT_XGRAMMAR"));
}
