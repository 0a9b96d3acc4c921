#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "qwenrt/error.h"

namespace qwenrt {

inline constexpr std::string_view byte_order_mark = "\uFEFF";

struct Character {
    enum class State { whole, cut_short, invalid };

    char32_t code = 0;
    std::size_t size = 0;  // bytes; of a broken character, those that one U+FFFD stands for
    State state = State::whole;
};

// `text` is not empty.
Character first_character(std::string_view text);

inline std::size_t ascii_prefix_size(std::string_view text) {
    std::size_t size = 0;
    while (size < text.size() && static_cast<unsigned char>(text[size]) < 0x80) ++size;
    return size;
}

void append_utf8(std::string& text, char32_t code);

// Throws `code` with `what` and the offset of the first bad byte.
void require_utf8(std::string_view text, std::string_view what, ErrorCode code = ErrorCode::invalid_argument);

}  // namespace qwenrt
