#include "core/base/utf8.h"

#include <utf8proc.h>

#include <array>

#include "core/base/fail.h"

namespace qwenrt {

// utf8proc_iterate would do, but it does not tell a character that may yet be finished from one that cannot.
Character first_character(std::string_view text) {
    const unsigned lead = static_cast<unsigned char>(text[0]);
    if (lead < 0x80) return {lead, 1};
    if (lead < 0xC2 || lead > 0xF4) return {0, 1, Character::State::invalid};

    const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
    // The second byte's range rules out overlong forms, surrogates and codes past U+10FFFF.
    unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    char32_t code = lead & (0x7FU >> size);
    for (std::size_t i = 1; i < size; ++i) {
        if (i == text.size()) return {0, i, Character::State::cut_short};
        const unsigned byte = static_cast<unsigned char>(text[i]);
        if (byte < low || byte > high) return {0, i, Character::State::invalid};
        code = (code << 6) | (byte & 0x3F);
        low = 0x80;
        high = 0xBF;
    }
    return {code, size};
}

void append_utf8(std::string& text, char32_t code) {
    std::array<utf8proc_uint8_t, 4> bytes{};
    const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
    text.append(reinterpret_cast<const char*>(bytes.data()), static_cast<std::size_t>(size));
}

void require_utf8(std::string_view text, std::string_view what, ErrorCode code) {
    for (std::size_t offset = 0; (offset += ascii_prefix_size(text.substr(offset))) < text.size();) {
        const Character character = first_character(text.substr(offset));
        if (character.state != Character::State::whole) {
            fail(code, "{} is not valid UTF-8: byte 0x{:02X} at offset {}; convert it to UTF-8", what,
                 static_cast<unsigned char>(text[offset]), offset);
        }
        offset += character.size;
    }
}

}  // namespace qwenrt
