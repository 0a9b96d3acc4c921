#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "core/base/ascii.h"

namespace qwenrt {

// Holds whitespace back until other text follows it, without looking at it again.
class HeldWhitespace {
public:
    std::string push(std::string_view text) {
        const std::string_view body = trim_end(text);
        std::string passed = body.empty() ? std::string() : take().append(body);
        held_ += text.substr(body.size());
        return passed;
    }

    std::string take() { return std::exchange(held_, {}); }
    [[nodiscard]] std::size_t size() const { return held_.size(); }

private:
    std::string held_;
};

// `text` without an end that may be the beginning of `tag`, whose only '<' is its first byte.
inline std::string_view before_partial_tag(std::string_view text, std::string_view tag) {
    const std::size_t bracket = text.rfind('<');
    return bracket != std::string_view::npos && tag.starts_with(text.substr(bracket)) ? text.substr(0, bracket) : text;
}

}  // namespace qwenrt
