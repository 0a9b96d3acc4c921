// Letters, digits and white space that no locale changes.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace qwenrt {

inline constexpr std::string_view whitespace = " \t\r\n";

inline bool is_one_of(char byte, std::string_view bytes) { return bytes.find(byte) != std::string_view::npos; }

inline std::string_view trim_start(std::string_view text) {
    return text.substr(std::min(text.find_first_not_of(whitespace), text.size()));
}

inline std::string_view trim_end(std::string_view text) {
    return text.substr(0, text.find_last_not_of(whitespace) + 1);
}

inline std::string_view trim(std::string_view text) { return trim_start(trim_end(text)); }

inline std::string ascii_lower(std::string_view text) {
    std::string lower(text);
    for (char& letter : lower) {
        if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    }
    return lower;
}

// In `pattern`, # stands for any digit.
inline bool starts_like(std::string_view text, std::string_view pattern) {
    return std::ranges::equal(text.substr(0, pattern.size()), pattern,
                              [](char c, char wanted) { return wanted == '#' ? c >= '0' && c <= '9' : c == wanted; });
}

}  // namespace qwenrt
