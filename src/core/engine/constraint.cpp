#include "core/engine/constraint.h"

#include <algorithm>

#include "core/base/token_mask.h"
#include "core/text/grammar/store.h"
#include "core/text/reasoning_splitter.h"

namespace qwenrt {

Constraint::Constraint(const Grammar& grammar, const Model& model, std::span<const Token> end_tokens, Phase first)
    : tokenizer_(model.tokenizer()),
      matcher_(grammar, tokenizer_, model.info().vocabulary_rows, end_tokens),
      phase_(first),
      is_free_text_(grammar.impl().is_free_text) {
    const std::optional<Token> tag = tokenizer_.find(think_open);
    if (first == Phase::opening && tag && *tag < model.info().vocabulary_rows) preamble_ = {*tag};
    find_forced_tokens();
}

bool Constraint::take(Token token) {
    if (phase_ == Phase::reasoning) return false;
    if (!preamble_.empty() && token == preamble_.front()) {
        preamble_.pop_front();
        if (phase_ == Phase::opening) phase_ = Phase::reasoning;
        return false;
    }
    preamble_.clear();
    phase_ = Phase::answer;
    return advance(token);
}

void Constraint::end_reasoning(bool separated) {
    phase_ = Phase::separator;
    const std::vector<Token> line = tokenizer_.encode(separated ? "" : "\n\n");
    preamble_.assign(line.begin(), line.end());
}

bool Constraint::advance(Token token) {
    if ((forces_next() && token != forced_.front()) || !matcher_.accept(token)) return false;
    if (!forced_.empty()) forced_.pop_front();
    if (!forces_next()) find_forced_tokens();
    return true;
}

// The tokenizer may spell another text, by its normalization or by a control token that the grammar means as text.
void Constraint::find_forced_tokens() {
    forced_.clear();
    for (const Token token : tokenizer_.encode(matcher_.forced_text(), {.parse_control = true})) {
        if (!matcher_.accept(token)) break;
        forced_.push_back(token);
    }
    matcher_.rollback(static_cast<int>(forced_.size()));
}

template <class Visit>
int Constraint::walk(std::span<const Token> tokens, const Visit& visit) {
    if (tokens.empty()) return 0;
    std::deque<Token> forced_before = forced_;
    int taken = 0;
    while (taken < std::ssize(tokens) && advance(tokens[taken])) visit(++taken);
    matcher_.rollback(taken);
    forced_ = std::move(forced_before);
    return taken;
}

void Constraint::revise(std::vector<Token>& draft, int most) {
    if (phase_ == Phase::reasoning) return;
    if (!preamble_.empty()) return draft.clear();
    if (!forced_.empty() && (forces_next() || draft.empty())) {
        draft.assign(forced_.begin(), forced_.begin() + std::min<std::ptrdiff_t>(most, std::ssize(forced_)));
    } else {
        draft.resize(walk(draft, [](int) {}));
    }
}

void Constraint::reserve_masks(int rows) {
    masks_.resize(phase_ == Phase::reasoning ? 0 : rows * matcher_.mask_words());
}

std::span<const std::uint32_t> Constraint::mask(int row) const {
    if (masks_.empty()) return {};
    return std::span(masks_).subspan(row * matcher_.mask_words(), matcher_.mask_words());
}

void Constraint::fill_masks(std::span<const Token> draft) {
    if (masks_.empty()) return;
    fill_mask(0);
    if (!preamble_.empty()) add_token(masks_, preamble_.front());
    walk(draft, [&](int row) { fill_mask(row); });
}

void Constraint::fill_mask(int row) {
    const std::span own = std::span(masks_).subspan(row * matcher_.mask_words(), matcher_.mask_words());
    if (!forces_next()) return matcher_.fill(own);
    std::ranges::fill(own, 0);
    add_token(own, forced_.front());
}

}  // namespace qwenrt
