#include "core/engine/reasoning_splitter.h"

#include <algorithm>
#include <utility>

namespace qwenrt {
namespace {

std::string_view trim_start(std::string_view text) {
    return text.substr(std::min(text.find_first_not_of(whitespace), text.size()));
}

}  // namespace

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
    std::string rest = std::exchange(held_, {});
    if (in_reasoning()) return {.reasoning = std::string(trim_end(rest))};
    return {.answer = std::move(rest)};
}

void ReasoningSplitter::decide() {
    const std::string_view text = trim_start(held_);
    if (text.starts_with(think_open)) {
        held_.erase(0, held_.size() - text.size() + think_open.size());
        state_ = State::after_open;
    } else if (!think_open.starts_with(text)) {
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
        std::string reasoning(trim_end(text.substr(0, tag)));
        held_.erase(0, tag + think_close.size());
        state_ = State::after_close;
        return reasoning;
    }
    const std::size_t bracket = text.rfind('<');
    const bool may_be_tag = bracket != std::string_view::npos && think_close.starts_with(text.substr(bracket));
    std::string reasoning(trim_end(may_be_tag ? text.substr(0, bracket) : text));
    held_.erase(0, reasoning.size());
    return reasoning;
}

}  // namespace qwenrt
