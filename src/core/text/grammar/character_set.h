#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace qwenrt::grammar {

// A set of Unicode's scalar values, so never of surrogates.
class CharacterSet {
public:
    struct Range {
        char32_t first, last;
        auto operator<=>(const Range&) const = default;
    };

    static constexpr char32_t last_code = 0x10FFFF;

    CharacterSet() = default;
    // In any order, and they may overlap.
    explicit CharacterSet(std::vector<Range> ranges);
    CharacterSet(char32_t first, char32_t last) : CharacterSet(std::vector<Range>{{first, last}}) {}
    static CharacterSet of(std::u32string_view characters);
    static CharacterSet all() { return {0, last_code}; }

    CharacterSet operator~() const;
    CharacterSet operator|(const CharacterSet& other) const;
    CharacterSet operator&(const CharacterSet& other) const { return ~(~*this | ~other); }
    auto operator<=>(const CharacterSet&) const = default;

    [[nodiscard]] bool empty() const { return ranges_.empty(); }
    [[nodiscard]] std::size_t size() const;
    [[nodiscard]] bool contains(char32_t code) const;
    // Ascending, and none touches the next.
    [[nodiscard]] const std::vector<Range>& ranges() const { return ranges_; }

private:
    std::vector<Range> ranges_;
};

}  // namespace qwenrt::grammar
