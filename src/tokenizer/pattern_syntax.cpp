#include "tokenizer/pattern_syntax.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>

#include "core/base/fail.h"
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

// Other escapes and groups mean something else to PCRE2, hide brackets from this reader, or evade the count of steps.
bool is_known_escape(std::string_view rest) {
    const auto is_in = [&](std::string_view letters) { return letters.find(rest[1]) != std::string::npos; };
    return rest.size() > 1 && (is_in("AdDfnpPrRsStxzZ") || is_in(R"( !"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)"));
}

bool is_known_group(std::string_view rest) {
    constexpr std::array groups{"(?:", "(?i:", "(?i)", "(?-i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"};
    return std::ranges::any_of(groups, [&](const char* group) { return rest.starts_with(group); });
}

// A repeat of 100 or more can read far and then fail, at the price of one step.
bool is_long_repeat(std::string_view rest) { return rest[0] == '{' && rest.find_first_not_of("0123456789", 1) > 3; }

bool is_supported(std::string_view rest, bool in_class) {
    if (rest[0] == '\\') return is_known_escape(rest);
    // Both engines accept these, with different meanings.
    if (in_class) return !rest.starts_with('[') && !rest.starts_with("&&");
    if (rest.starts_with("}+") || rest.starts_with("{,") || rest.starts_with("(*")) return false;
    return rest.starts_with("(?") ? is_known_group(rest) : !is_long_repeat(rest);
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
        if (!is_supported(rest, in_class)) {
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
