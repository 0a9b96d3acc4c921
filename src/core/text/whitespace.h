#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

namespace qwenrt {

inline constexpr std::string_view whitespace = " \t\r\n";

inline bool is_one_of(char byte, std::string_view bytes) { return bytes.find(byte) != std::string_view::npos; }

inline std::string_view trim_start(std::string_view text) {
    return text.substr(std::min(text.find_first_not_of(whitespace), text.size()));
}

inline std::string_view trim_end(std::string_view text) {
    return text.substr(0, text.find_last_not_of(whitespace) + 1);
}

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
