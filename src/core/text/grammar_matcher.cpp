#include "core/text/grammar_matcher.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/text/grammar/time_limit.h"

namespace qwenrt {
namespace {

using grammar::Utf8State;

grammar::TimeLimit matching_limit() { return {0.5, "following the grammar for one token"}; }

}  // namespace

GrammarMatcher::GrammarMatcher(Grammar grammar, Tokenizer tokenizer, int rows, std::span<const Token> end_tokens)
    : grammar_(std::move(grammar)),
      tokenizer_(std::move(tokenizer)),
      rows_(rows),
      end_tokens_(end_tokens.begin(), end_tokens.end()) {
    const Grammar::Impl& impl = grammar_.impl();
    if (impl.fingerprint != grammar::Store::of(tokenizer_).fingerprint()) {
        fail(ErrorCode::invalid_argument, "the grammar was compiled for another model's tokenizer");
    }
    no_text_ = end_tokens_;
    if (!impl.has_calls) std::ranges::copy(impl.vocabulary->control_tags, std::back_inserter(no_text_));
    parsed_.resize(impl.vocabulary->well_formed.front().size());
    const auto limit = matching_limit();
    parser_ = impl.rules.start();
}

bool GrammarMatcher::may_end() const { return states_.back() == Utf8State::whole && parser_.may_end(); }

bool GrammarMatcher::is_end(Token token) const { return std::ranges::count(end_tokens_, token) > 0; }

void GrammarMatcher::fill(std::span<std::uint32_t> allowed) {
    std::ranges::fill(allowed, 0);
    allowed = allowed.first(mask_words());
    if (accepted_ends_ == 0) {
        const auto limit = matching_limit();
        parser_.fill(parsed_.data());
        const auto& well_formed = grammar_.impl().vocabulary->well_formed[static_cast<std::size_t>(states_.back())];
        const std::size_t words = std::min(allowed.size(), parsed_.size());
        for (std::size_t word = 0; word < words; ++word) allowed[word] = parsed_[word] & well_formed[word];
        if (rows_ % 32 != 0) allowed.back() &= (1U << rows_ % 32) - 1;
    }
    for (const Token token : no_text_) {
        if (token < 0 || token >= rows_) continue;
        std::uint32_t& word = allowed[static_cast<std::size_t>(token / 32)];
        const std::uint32_t bit = 1U << token % 32;
        word = is_end(token) && may_end() ? word | bit : word & ~bit;
    }
    if (std::ranges::all_of(allowed, [](std::uint32_t word) { return word == 0; })) {
        fail(ErrorCode::invalid_argument, "the grammar allows none of the model's tokens after {} of them",
             states_.size() - 1);
    }
}

bool GrammarMatcher::accept(Token token) {
    if (is_end(token)) {
        accepted_ends_ += may_end() ? 1 : 0;
        return may_end();
    }
    const bool is_text =
        token >= 0 && token < std::min(rows_, tokenizer_.size()) && std::ranges::count(no_text_, token) == 0;
    if (!is_text || accepted_ends_ > 0) return false;
    const Utf8State state = grammar::utf8_state_after(states_.back(), tokenizer_.bytes(token));
    const auto limit = matching_limit();
    if (state == Utf8State::broken || !parser_.accept(token)) return false;
    states_.push_back(state);
    return true;
}

void GrammarMatcher::rollback(int tokens) {
    const int ends = std::min(tokens, accepted_ends_);
    parser_.rollback(tokens - ends);
    accepted_ends_ -= ends;
    states_.resize(states_.size() - static_cast<std::size_t>(tokens - ends));
}

std::string GrammarMatcher::forced_text() {
    if (states_.back() != Utf8State::whole) return {};
    const auto limit = matching_limit();
    std::string text = parser_.forced_bytes();
    while (grammar::utf8_state_after(Utf8State::whole, text) != Utf8State::whole) text.pop_back();
    return text;
}

}  // namespace qwenrt
