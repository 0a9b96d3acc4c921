// Python's string algorithms, on text that keeps its origins. All take linear time.
#pragma once

#include <cstdint>
#include <string_view>

#include "tokenizer/jinja/limits.h"
#include "tokenizer/jinja/value.h"

namespace qwenrt::jinja {

inline constexpr std::size_t npos = std::string_view::npos;

enum class Side { left, right, both };
enum class LetterCase { lower, upper, capitalized, title };

std::size_t count_characters(std::string_view text);
// The offset of each character, then the size.
Vector<std::uint32_t> character_offsets(std::string_view text);

// The first offset of `part` at or after `from`, or npos.
std::size_t find_part(std::string_view text, std::string_view part, std::size_t from, Budget& budget);

// What is left without the `characters` at the ends; null means whitespace. A view into `text`.
std::string_view strip(std::string_view text, Side side, const Text* characters = nullptr);
Text strip(const Text& text, Side side, const Text* characters);

// A null separator means runs of whitespace, and a negative limit none.
Values split(const Text& text, const Text* separator, std::int64_t limit, Budget& budget);
Text replace(const Text& text, const Text& old_part, const Text& new_part, std::int64_t limit, Budget& budget);
Text join(const Values& items, const Text& separator, Budget& budget);
Text change_case(const Text& text, LetterCase letter_case);

}  // namespace qwenrt::jinja
