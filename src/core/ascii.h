// Letter case that no locale changes.
#pragma once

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

}  // namespace qwenrt
