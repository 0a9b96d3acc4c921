#pragma once

#include <bitset>
#include <string>
#include <string_view>
#include <vector>

#include "qwenrt/common.h"

namespace qwenrt {

// Tells the bytes of a text that cannot be part of a control token.
struct Untrusted {
    std::string_view marks;  // as long as the text and nonzero at those bytes, or else empty
    bool all = false;        // in place of marks

    [[nodiscard]] bool at(std::size_t offset) const { return marks.empty() ? all : marks[offset] != 0; }
    [[nodiscard]] Untrusted from(std::size_t offset) const {
        return marks.empty() ? *this : Untrusted{marks.substr(offset)};
    }
};

// Finds the tokens that are matched whole, before the text is split into words.
class AddedTokens {
public:
    struct Entry {
        std::string text;  // not empty
        Token token = 0;
        bool is_control = false;
    };

    explicit AddedTokens(std::vector<Entry> entries);

    // The longest token that `text` starts with, or null.
    [[nodiscard]] const Entry* match(std::string_view text, Untrusted untrusted) const;

    [[nodiscard]] bool may_start_with(char byte) const { return first_bytes_[static_cast<unsigned char>(byte)]; }

private:
    std::vector<Entry> entries_;  // sorted by text, so that the entries with one prefix are a range
    std::bitset<256> first_bytes_;
};

}  // namespace qwenrt
