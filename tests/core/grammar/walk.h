// Plays a model that picks any token that a grammar allows.
#pragma once

#include <algorithm>
#include <bit>
#include <optional>
#include <random>
#include <vector>

#include "core/text/grammar_matcher.h"
#include "core/text/output_parser.h"
#include "tokenizer/chat_template_impl.h"

namespace qwenrt::test {

inline ChatTemplate chat_with_form(const Tokenizer& tokenizer, CallForm form) {
    return ChatTemplate(std::make_shared<const ChatTemplate::Impl>(ChatTemplate::Impl{
        .tokenizer = tokenizer, .source = "test", .text = form == CallForm::xml ? "<function=" : ""}));
}

inline bool has_bit(const std::vector<std::uint32_t>& mask, Token token) {
    return (mask[token / 32] >> token % 32 & 1) != 0;
}

class Walker {
public:
    Walker(const Tokenizer& tokenizer, unsigned seed) : tokenizer_(tokenizer), random_(seed) {
        for (const char byte : std::string_view("\"]}\n</>")) closers_.push_back(*tokenizer.find({&byte, 1}));
    }

    [[nodiscard]] Token end_token() const { return tokenizer_.end_tokens().front(); }

    [[nodiscard]] GrammarMatcher matcher(const Grammar& grammar) const {
        return {grammar, tokenizer_, tokenizer_.size(), tokenizer_.end_tokens()};
    }

    // Whether the grammar's masks let `text` be written, and end.
    [[nodiscard]] bool can_write(const Grammar& grammar, std::string_view text) const {
        std::vector<Token> tokens = tokenizer_.encode(text);
        tokens.push_back(end_token());
        GrammarMatcher follower = matcher(grammar);
        return std::ranges::all_of(tokens, [&](Token token) { return take(follower, mask_of(follower), token); });
    }

    // Nothing if the text has not ended after `most` tokens. Now and then it tries to write one of `lures`.
    std::optional<std::vector<Token>> walk(const Grammar& grammar, int most,
                                           const std::vector<std::string>& lures = {}) {
        GrammarMatcher follower = matcher(grammar);
        std::vector<Token> tokens, wanted;
        const unsigned patience = 2U << random_() % 5;
        while (std::ssize(tokens) < most) {
            const auto mask = mask_of(follower);
            if (wanted.empty() && !lures.empty() && random_() % patience == 0) {
                wanted = tokenizer_.encode(lures[random_() % lures.size()]);
                std::ranges::reverse(wanted);
            }
            if (wanted.empty()) wanted = {random_() % patience == 0 ? closer(mask) : any_token()};
            if (!take(follower, mask, wanted.back())) {
                wanted = {allowed_token(mask)};
                take(follower, mask, wanted.back());
            }
            if (std::ranges::count(tokenizer_.end_tokens(), wanted.back()) > 0) return tokens;
            tokens.push_back(wanted.back());
            wanted.pop_back();
        }
        return std::nullopt;
    }

private:
    static std::vector<std::uint32_t> mask_of(GrammarMatcher& follower) {
        std::vector<std::uint32_t> mask(follower.mask_words());
        follower.fill(mask);
        return mask;
    }

    static bool take(GrammarMatcher& follower, const std::vector<std::uint32_t>& mask, Token token) {
        if (follower.accept(token) != has_bit(mask, token)) throw std::logic_error("fill() and accept() disagree");
        return has_bit(mask, token);
    }

    Token any_token() { return static_cast<Token>(random_() % tokenizer_.size()); }

    Token closer(const std::vector<std::uint32_t>& mask) {
        if (has_bit(mask, end_token()) && random_() % 2 == 0) return end_token();
        const auto found = std::ranges::find_if(closers_, [&](Token token) { return has_bit(mask, token); });
        return found != closers_.end() && random_() % 4 != 0 ? *found : closers_[random_() % closers_.size()];
    }

    Token allowed_token(const std::vector<std::uint32_t>& mask) {
        int count = 0;
        for (const std::uint32_t word : mask) count += std::popcount(word);
        int skipped = static_cast<int>(random_() % count);
        Token token = 0;
        for (; std::popcount(mask[token / 32]) <= skipped; token += 32) skipped -= std::popcount(mask[token / 32]);
        while (!has_bit(mask, token) || skipped-- > 0) ++token;
        return token;
    }

    Tokenizer tokenizer_;
    std::mt19937 random_;
    std::vector<Token> closers_;
};

// What a caller would be given.
inline Result read_back(const ChatTemplate& chat, const std::vector<std::string>& tools,
                        const std::vector<Token>& tokens) {
    GenerateOptions options;
    options.tools = tools;
    options.split_reasoning = false;
    OutputParser parser(chat, options, /*reasoning_opened=*/false);
    for (const Token token : tokens) parser.append({{token}});
    parser.finish(/*model_ended=*/true);
    Result result;
    parser.move_into(result);
    return result;
}

}  // namespace qwenrt::test
