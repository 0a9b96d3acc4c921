#include "tokenizer/pattern_syntax.h"

#include <algorithm>
#include <cstdint>
#include <span>

#include "core/fail.h"
#include "core/formats/settings.h"
#include "tokenizer/unicode_versions.h"

namespace qwenrt {
namespace {

// One character, or one escape with its braces.
std::string_view first_element(std::string_view pattern) {
    if (pattern[0] != '\\') return pattern.substr(0, 1);
    const bool has_braces = pattern.starts_with("\\p{") || pattern.starts_with("\\P{") || pattern.starts_with("\\x{");
    return pattern.substr(0, has_braces ? std::min(pattern.find('}'), pattern.size()) + 1 : 2);
}

// Syntax that both engines accept, with different meanings.
bool differs(std::string_view rest, bool in_class) {
    if (rest.size() > 1 && rest[0] == '\\') return std::string_view("bBhHvVwWKQ").find(rest[1]) != std::string::npos;
    if (in_class) return rest.starts_with('[') || rest.starts_with("&&");
    return rest.starts_with("}+") || rest.starts_with("{,") || rest.starts_with("(?m") || rest.starts_with("(*");
}

// Back references and repeats of 100 or more: one such element can read far and then fail, at the price of one step.
bool is_unmetered(std::string_view rest, bool in_class) {
    constexpr std::string_view digits = "0123456789";
    if (in_class || rest.size() < 2) return false;
    if (rest[0] == '\\') return std::string_view("123456789gkX").find(rest[1]) != std::string::npos;
    return rest.starts_with("(?P=") || (rest[0] == '{' && rest.find_first_not_of(digits, 1) > 3);
}

std::string with_ranges(std::string_view property, std::span<const CodeRange> ranges, bool in_class) {
    std::string members(property);
    for (const auto [first, last] : ranges) {
        members += fmt::format("\\x{{{:X}}}-\\x{{{:X}}}", std::uint32_t{first}, std::uint32_t{last});
    }
    return in_class ? members : "[" + members + "]";
}

std::string translate(std::string_view element, bool in_class) {
    if (element == "\\p{L}") return with_ranges(element, recent_letters, in_class);
    if (element == "\\p{N}") return with_ranges(element, recent_numbers, in_class);
    // PCRE2's own \s also takes U+180E.
    if (element == "\\s") return "\\p{White_Space}";
    if (element == "\\S") return "\\P{White_Space}";
    return std::string(element);
}

}  // namespace

std::string to_pcre2_syntax(std::string_view pattern, std::string_view source) {
    std::string result;
    bool in_class = false;
    for (std::string_view rest = pattern; !rest.empty();) {
        if (differs(rest, in_class) || is_unmetered(rest, in_class)) {
            fail(ErrorCode::unsupported, "{}: the pattern {} is not supported from {} on", source, excerpt(pattern),
                 excerpt(rest));
        }
        const std::string_view element = first_element(rest);
        if (element == "[" || element == "]") in_class = element == "[";
        result += translate(element, in_class);
        rest.remove_prefix(element.size());
    }
    return result;
}

}  // namespace qwenrt
