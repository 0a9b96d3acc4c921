#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "core/base/token_mask.h"
#include "core/text/grammar/store.h"
#include "core/text/grammar/time_limit.h"
#include "qwenrt/grammar.h"

namespace qwenrt {

// Follows one request's answer through a grammar. Not thread-safe.
//
// All but rollback() throw invalid_argument if the grammar takes too much time or memory. That concerns this request
// alone, and its matcher is then of no more use.
class GrammarMatcher {
public:
    // `rows` of logits may be more or fewer than the tokens. Throws invalid_argument if the grammar is another
    // vocabulary's.
    GrammarMatcher(Grammar grammar, Tokenizer tokenizer, int rows, std::span<const Token> end_tokens);
    GrammarMatcher(GrammarMatcher&&) = default;
    GrammarMatcher& operator=(GrammarMatcher&&) = default;

    [[nodiscard]] std::size_t mask_words() const { return qwenrt::mask_words(rows_); }
    // Makes a token mask of what may come next. Throws invalid_argument if nothing may, as at the text's end if there
    // are no end tokens.
    void fill(std::span<std::uint32_t> allowed);
    // If the token is not allowed, this returns false and changes nothing. Only end tokens follow an end token.
    bool accept(Token token);
    // Takes back as many accepted tokens.
    void rollback(int tokens);
    // The whole characters that every allowed text goes on with.
    std::string forced_text();
    [[nodiscard]] bool may_end();

private:
    [[nodiscard]] bool is_end(Token token) const;

    Grammar grammar_;
    Tokenizer tokenizer_;
    int rows_;
    std::vector<Token> end_tokens_;
    std::vector<Token> no_text_;  // the end tokens, and tags that the grammar does not name
    grammar::TimeBudget budget_;
    grammar::Parser parser_;
    std::vector<grammar::Utf8State> states_{grammar::Utf8State::whole};  // at first, and after each token of text
    int accepted_ends_ = 0;
    std::vector<std::uint32_t> parsed_;  // the parser's mask
};

}  // namespace qwenrt
