#include "tokenizer/jinja/strings.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>

#include "core/base/utf8.h"
#include "tokenizer/jinja/printing.h"

namespace qwenrt::jinja {
namespace {

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

Character last_character(std::string_view text) {
    std::size_t begin = text.size() - 1;
    while (!starts_character(text[begin])) --begin;
    return first_character(text.substr(begin));
}

// The first offset from `at` on whose character is, or is not, whitespace.
std::size_t find_space(std::string_view text, std::size_t at, bool space) {
    while (at < text.size()) {
        const Character character = first_character(text.substr(at));
        if (is_space(character.code) == space) break;
        at += character.size;
    }
    return at;
}

void add_part(Values& parts, const Text& text, std::size_t begin, std::size_t end, Budget& budget) {
    budget.spend(sizeof(Value) + sizeof(Text));
    parts.emplace_back(text.part(begin, end));
}

Values split_words(const Text& text, std::int64_t limit, Budget& budget) {
    budget.spend_on_characters(text.size());
    Values words;
    for (std::size_t begin = find_space(text.bytes(), 0, false); begin < text.size();) {
        const std::size_t end = std::ssize(words) == limit ? text.size() : find_space(text.bytes(), begin, true);
        add_part(words, text, begin, end, budget);
        begin = find_space(text.bytes(), end, false);
    }
    return words;
}

}  // namespace

std::size_t count_characters(std::string_view text) {
    return static_cast<std::size_t>(std::ranges::count_if(text, starts_character));
}

Vector<std::uint32_t> character_offsets(std::string_view text) {
    Vector<std::uint32_t> offsets;
    offsets.reserve(count_characters(text) + 1);
    for (std::size_t at = 0; at < text.size(); ++at) {
        if (starts_character(text[at])) offsets.push_back(at);
    }
    offsets.push_back(text.size());
    return offsets;
}

// string_view::find can take quadratic time.
std::size_t find_part(std::string_view text, std::string_view part, std::size_t from, Budget& budget) {
    const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
    const std::size_t offset = found == nullptr ? npos : static_cast<const char*>(found) - text.data();
    budget.spend(std::min(offset, text.size()) - from + part.size(), 2);  // near matches make it slower than a copy
    return offset;
}

std::string_view strip(std::string_view text, Side side, const Text* characters) {
    std::u32string codes;
    for (std::string_view rest = characters != nullptr ? characters->bytes() : std::string_view(); !rest.empty();) {
        codes += first_character(rest).code;
        rest.remove_prefix(first_character(rest).size);
    }
    std::ranges::sort(codes);
    const auto goes = [&](const Character& character) {
        return characters != nullptr ? std::ranges::binary_search(codes, character.code) : is_space(character.code);
    };
    while (side != Side::right && !text.empty() && goes(first_character(text))) {
        text.remove_prefix(first_character(text).size);
    }
    while (side != Side::left && !text.empty() && goes(last_character(text))) {
        text.remove_suffix(last_character(text).size);
    }
    return text;
}

Text strip(const Text& text, Side side, const Text* characters) {
    const std::string_view kept = strip(text.bytes(), side, characters);
    const auto begin = static_cast<std::size_t>(kept.data() - text.bytes().data());
    return text.part(begin, begin + kept.size());
}

Values split(const Text& text, const Text* separator, std::int64_t limit, Budget& budget) {
    if (separator == nullptr) return split_words(text, limit, budget);
    if (separator->size() == 0) reject("split needs a separator that is not empty");
    Values parts;
    std::size_t begin = 0;
    while (std::ssize(parts) != limit) {
        const std::size_t end = find_part(text.bytes(), separator->bytes(), begin, budget);
        if (end == npos) break;
        add_part(parts, text, begin, end, budget);
        begin = end + separator->size();
    }
    add_part(parts, text, begin, text.size(), budget);
    return parts;
}

Text replace(const Text& text, const Text& old_part, const Text& new_part, std::int64_t limit, Budget& budget) {
    if (old_part.size() == 0) reject("replace with an empty string to find is not supported");
    Text result;
    std::size_t begin = 0;
    for (std::int64_t count = 0; count != limit; ++count) {
        const std::size_t end = find_part(text.bytes(), old_part.bytes(), begin, budget);
        if (end == npos) break;
        budget.step();
        budget.spend(new_part.size());
        result.append(text, begin, end - begin);
        result.append(new_part);
        begin = end + old_part.size();
    }
    result.append(text, begin);
    return result;
}

Text join(const Values& items, const Text& separator, Budget& budget) {
    budget.spend(separator.size() + sizeof(Value), items.size());
    Text result;
    for (std::size_t i = 0; i < items.size(); ++i) {
        if (i > 0) result.append(separator);
        append_text(result, items[i], budget);
    }
    return result;
}

Text change_case(const Text& text, LetterCase letter_case) {
    Text result;
    bool in_word = false;
    for (std::size_t at = 0; at < text.size();) {
        const Character character = first_character(text.bytes().substr(at));
        const auto code = static_cast<utf8proc_int32_t>(character.code);
        const utf8proc_int32_t upper = utf8proc_toupper(code);
        const utf8proc_int32_t lower = utf8proc_tolower(code);
        const bool raise = letter_case == LetterCase::upper || (letter_case == LetterCase::capitalized && at == 0) ||
                           (letter_case == LetterCase::title && !in_word);
        std::string changed;
        append_utf8(changed, static_cast<char32_t>(raise ? upper : lower));
        result.append(changed, text.origin(at));
        in_word = upper != lower;
        at += character.size;
    }
    return result;
}

}  // namespace qwenrt::jinja
