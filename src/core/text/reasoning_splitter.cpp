#include "core/text/reasoning_splitter.h"

#include <algorithm>
#include <utility>

namespace qwenrt {

ReasoningSplitter::Parts ReasoningSplitter::push(std::string_view text) {
    held_ += text;
    Parts parts;
    // Each round but the last consumes a tag.
    for (std::size_t size = 0; !held_.empty() && std::exchange(size, held_.size()) != held_.size();) {
        if (state_ == State::undecided || state_ == State::after_close) decide();
        if (state_ == State::after_open) skip_opening();
        if (state_ == State::reasoning) parts.reasoning += take_reasoning();
        if (state_ == State::reopened) parts.reasoning += take_further_block();
        if (state_ == State::before_answer) skip_space();
        if (state_ == State::answer) parts.answer = std::exchange(held_, {});
        has_reasoning_ = has_reasoning_ || !parts.reasoning.empty();
    }
    return parts;
}

ReasoningSplitter::Parts ReasoningSplitter::finish() {
    const std::string rest = space_.take() + std::exchange(held_, {});
    if (in_reasoning()) return {.reasoning = std::string(trim_end(rest))};
    return {.answer = state_ == State::reopened ? std::string(trim_start(rest)) : rest};
}

void ReasoningSplitter::decide() {
    const std::size_t start = held_.size() - trim_start(held_).size();
    if (state_ == State::undecided) space_.push(std::string_view(held_).substr(0, start));
    held_.erase(0, start);
    if (held_.starts_with(think_open)) {
        space_ = {};
        held_.erase(0, think_open.size());
        state_ = state_ == State::undecided ? State::after_open : State::reopened;
    } else if (held_.starts_with(think_close)) {
        space_ = {};
        held_.erase(0, think_close.size());
        state_ = State::after_close;
    } else if (!think_open.starts_with(held_) && !think_close.starts_with(held_)) {
        held_.insert(0, space_.take());
        state_ = State::answer;
    }
}

// A model may repeat the tag that its template wrote.
void ReasoningSplitter::skip_opening() {
    std::string_view rest = trim_start(held_);
    while (rest.starts_with(think_open)) rest = trim_start(rest.substr(think_open.size()));
    if (!think_open.starts_with(rest)) state_ = State::reasoning;
    held_.erase(0, held_.size() - rest.size());
}

void ReasoningSplitter::skip_space() {
    held_.erase(0, held_.size() - trim_start(held_).size());
    if (!held_.empty()) state_ = State::answer;
}

// Such a block waits for its closing tag: without one, it is all the answer that there is.
std::string ReasoningSplitter::take_further_block() {
    const std::size_t tag = held_.find(think_close, searched_);
    if (tag == std::string::npos) {
        searched_ = held_.size() - std::min(held_.size(), think_close.size());
        return {};
    }
    const std::string reasoning(trim(std::string_view(held_).substr(0, tag)));
    held_.erase(0, tag + think_close.size());
    searched_ = 0;
    state_ = State::after_close;
    return has_reasoning_ && !reasoning.empty() ? "\n" + reasoning : reasoning;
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
