#pragma once

#include <string>
#include <string_view>

#include "core/text/whitespace.h"

namespace qwenrt {

inline constexpr std::string_view think_open = "<think>";
inline constexpr std::string_view think_close = "</think>";

// Splits a reply of the form  <think> reasoning </think> answer,  less the tags and the whitespace around them.
// Further blocks and closing tags before the answer, which follow a block that was closed for the model, go too.
// A reply that does not begin with the tag is all answer. It sees only text, so a tag may be any number of tokens.
class ReasoningSplitter {
public:
    struct Parts {
        std::string reasoning;
        std::string answer;
    };

    // `opened` says that the prompt ends inside the block.
    explicit ReasoningSplitter(bool opened) : state_(opened ? State::after_open : State::undecided) {}

    Parts push(std::string_view text);
    // The text that was held back as the possible beginning of a tag.
    Parts finish();
    // Drops what is held back. All further text is answer, less its leading whitespace if that is `trimmed`.
    void begin_answer(bool trimmed = false) {
        *this = ReasoningSplitter(false);
        state_ = trimmed ? State::before_answer : State::answer;
    }

    [[nodiscard]] bool in_reasoning() const { return state_ == State::after_open || state_ == State::reasoning; }
    [[nodiscard]] bool in_answer() const { return state_ == State::answer; }

private:
    enum class State { undecided, after_open, reasoning, after_close, reopened, before_answer, answer };

    void decide();
    void skip_opening();
    void skip_space();
    std::string take_reasoning();
    std::string take_further_block();

    State state_;
    HeldWhitespace space_;  // comes before `held_`
    std::string held_;
    std::size_t searched_ = 0;  // bytes of a further block that hold no closing tag
    bool has_reasoning_ = false;
};

}  // namespace qwenrt
