// Letters and digits that no locale changes.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace qwenrt {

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
