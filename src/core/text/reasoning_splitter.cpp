#include "core/text/reasoning_splitter.h"

#include <algorithm>
#include <utility>

namespace qwenrt {

ReasoningSplitter::Parts ReasoningSplitter::push(std::string_view text) {
    held_ += text;
    Parts parts;
    if (state_ == State::undecided) decide();
    if (state_ == State::after_open) skip_whitespace(State::reasoning);
    if (state_ == State::reasoning) parts.reasoning = take_reasoning();
    if (state_ == State::after_close) skip_whitespace(State::answer);
    if (state_ == State::answer) parts.answer = std::exchange(held_, {});
    return parts;
}

ReasoningSplitter::Parts ReasoningSplitter::finish() {
    const std::string rest = space_.take() + std::exchange(held_, {});
    if (in_reasoning()) return {.reasoning = std::string(trim_end(rest))};
    return {.answer = rest};
}

void ReasoningSplitter::decide() {
    const std::size_t start = std::min(held_.find_first_not_of(whitespace), held_.size());
    space_.push(std::string_view(held_).substr(0, start));
    held_.erase(0, start);
    if (held_.starts_with(think_open)) {
        space_ = {};
        held_.erase(0, think_open.size());
        state_ = State::after_open;
    } else if (!think_open.starts_with(held_)) {
        held_.insert(0, space_.take());
        state_ = State::answer;
    }
}

void ReasoningSplitter::skip_whitespace(State next) {
    held_.erase(0, held_.find_first_not_of(whitespace));
    if (!held_.empty()) state_ = next;
}

std::string ReasoningSplitter::take_reasoning() {
    const std::string_view text = held_;
    if (const std::size_t tag = text.find(think_close); tag != std::string_view::npos) {
        std::string reasoning = space_.push(text.substr(0, tag));
        space_ = {};
        held_.erase(0, tag + think_close.size());
        state_ = State::after_close;
        return reasoning;
    }
    const std::string_view safe = before_partial_tag(text, think_close);
    std::string reasoning = space_.push(safe);
    held_.erase(0, safe.size());
    return reasoning;
}

}  // namespace qwenrt
