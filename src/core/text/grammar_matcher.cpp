#include "core/text/grammar_matcher.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/text/grammar/rules.h"

namespace qwenrt {
namespace {

using grammar::Utf8State;

// Other requests wait for each mask. A grammar may save up time for a slow one, but not be slow throughout.
// llama.cpp's grammar for C needs over half of this.
constexpr double seconds_per_mask = 0.02;
constexpr grammar::TimeBudget full_budget{0.5, "following the grammar takes more than the limit of 20 ms a token"};

}  // namespace

GrammarMatcher::GrammarMatcher(Grammar grammar, Tokenizer tokenizer, int rows, std::span<const Token> end_tokens)
    : grammar_(std::move(grammar)),
      tokenizer_(std::move(tokenizer)),
      rows_(rows),
      end_tokens_(end_tokens.begin(), end_tokens.end()),
      budget_(full_budget) {
    const Grammar::Impl& impl = grammar_.impl();
    if (impl.fingerprint != grammar::Store::of(tokenizer_).fingerprint()) {
        fail(ErrorCode::invalid_argument, "the grammar was compiled for another model's tokenizer");
    }
    no_text_ = end_tokens_;
    if (!impl.has_calls) std::ranges::copy(impl.vocabulary->control_tags, std::back_inserter(no_text_));
    parsed_.resize(impl.vocabulary->well_formed.front().size());
    const grammar::TimeLimit limit(budget_);
    parser_ = impl.rules.start();
}

bool GrammarMatcher::may_end() {
    if (states_.back() != Utf8State::whole) return false;
    if (parser_.may_end()) return true;
    const grammar::TimeLimit limit(budget_);
    if (!parser_.accept(/*end_of_answer*/ tokenizer_.size())) return false;
    const bool has_ended = parser_.may_end();
    parser_.rollback(1);
    return has_ended;
}

bool GrammarMatcher::is_end(Token token) const { return std::ranges::count(end_tokens_, token) > 0; }

void GrammarMatcher::fill(std::span<std::uint32_t> allowed) {
    std::ranges::fill(allowed, 0);
    allowed = allowed.first(mask_words());
    if (accepted_ends_ == 0) {
        budget_.seconds = std::min(budget_.seconds + seconds_per_mask, full_budget.seconds);
        const grammar::TimeLimit limit(budget_);
        parser_.fill(parsed_.data());
        const auto& well_formed = grammar_.impl().vocabulary->well_formed[static_cast<std::size_t>(states_.back())];
        const std::size_t words = std::min(allowed.size(), parsed_.size());
        for (std::size_t word = 0; word < words; ++word) allowed[word] = parsed_[word] & well_formed[word];
        if (rows_ % 32 != 0) allowed.back() &= (1U << rows_ % 32) - 1;
    }
    const bool is_at_end = may_end();
    for (const Token token : no_text_) {
        if (token < 0 || token >= rows_) continue;
        if (is_end(token) && is_at_end) {
            add_token(allowed, token);
        } else {
            remove_token(allowed, token);
        }
    }
    if (std::ranges::all_of(allowed, [](std::uint32_t word) { return word == 0; })) {
        fail(ErrorCode::invalid_argument, "the grammar allows none of the model's tokens after {} of them",
             states_.size() - 1);
    }
}

bool GrammarMatcher::accept(Token token) {
    if (is_end(token)) {
        if (!may_end()) return false;
        ++accepted_ends_;
        return true;
    }
    const bool is_text =
        token >= 0 && token < std::min(rows_, tokenizer_.size()) && std::ranges::count(no_text_, token) == 0;
    if (!is_text || accepted_ends_ > 0) return false;
    const Utf8State state = grammar::utf8_state_after(states_.back(), tokenizer_.bytes(token));
    const grammar::TimeLimit limit(budget_);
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
    const grammar::TimeLimit limit(budget_);
    std::string text = parser_.forced_bytes();
    text.resize(std::min(text.find(grammar::end_of_answer), text.size()));
    while (grammar::utf8_state_after(Utf8State::whole, text) != Utf8State::whole) text.pop_back();
    return text;
}

}  // namespace qwenrt
