#include "core/text/grammar/pattern_scanner.h"

#include <algorithm>
#include <charconv>

#include "core/base/fail.h"
#include "core/base/utf8.h"
#include "core/text/whitespace.h"

namespace qwenrt::grammar {
namespace {

constexpr int max_group_depth = 64;
constexpr int max_repeats = 1'000'000;

}  // namespace

PatternScanner::Nesting::Nesting(PatternScanner& scanner) : depth_(scanner.depth_) {
    if (depth_ == max_group_depth) scanner.reject(fmt::format("groups nest deeper than {} levels", max_group_depth));
    ++depth_;
}

PatternScanner::PatternScanner(std::string_view text, std::string_view what) : text_(text), what_(what) {
    require_utf8(text, what);
}

bool PatternScanner::sees(std::string_view bytes) const { return !rest().empty() && is_one_of(rest().front(), bytes); }

bool PatternScanner::skip(std::string_view text) {
    if (!rest().starts_with(text)) return false;
    offset_ += text.size();
    return true;
}

void PatternScanner::expect(std::string_view text) {
    if (!skip(text)) reject(fmt::format("expected {}", text));
}

std::string_view PatternScanner::take_while(std::string_view bytes) {
    const std::string_view taken = rest().substr(0, rest().find_first_not_of(bytes));
    offset_ += taken.size();
    return taken;
}

void PatternScanner::skip_line() { offset_ += rest().substr(0, rest().find_first_of("\r\n")).size(); }

char32_t PatternScanner::unescaped_character() {
    if (rest().empty()) reject("the text ends too soon");
    const Character next = first_character(rest());
    offset_ += next.size;
    return next.code;
}

char32_t PatternScanner::hexadecimal(std::size_t digits) {
    const std::string_view text = rest().substr(0, digits);
    unsigned code = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), code, 16);
    if (error != std::errc() || end != text.data() + digits || code > CharacterSet::last_code) {
        reject(fmt::format("expected a character's code in {} hexadecimal digits", digits));
    }
    offset_ += digits;
    return code;
}

char32_t PatternScanner::character() {
    if (!skip("\\")) return unescaped_character();
    if (skip("x")) return hexadecimal(2);
    if (skip("u")) return hexadecimal(4);
    if (skip("U")) return hexadecimal(8);
    constexpr std::string_view letters = "tnvfr";  // in the order of their codes
    if (sees(letters)) return static_cast<char32_t>('\t' + letters.find(text_[offset_++]));
    if (sees(name_bytes) && !sees("_-")) {
        reject(fmt::format("\\{} is not supported", rest().front()), ErrorCode::unsupported);
    }
    return unescaped_character();
}

std::optional<PatternScanner::Class> PatternScanner::named_class() {
    if (!sees("\\") || rest().size() < 2 || !is_one_of(rest()[1], "dDwWsS")) return std::nullopt;
    const char letter = rest()[1];
    offset_ += 2;
    // These blocks hold the digits of all other scripts.
    Class named{
        {'0', '9'},
        CharacterSet({{0x660, 0x1C59}, {0xA620, 0xABF9}, {0xFF10, 0xFF19}, {0x104A0, 0x1E959}, {0x1FBF0, 0x1FBF9}})};
    if (is_one_of(letter, "wW")) {
        named = {CharacterSet({{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}}), {0x80, CharacterSet::last_code}};
    }
    if (is_one_of(letter, "sS")) {
        named.surely = CharacterSet::of(U" \t\n\v\f\r");
        named.possibly = CharacterSet::of(U"\x1C\x1D\x1E\x1F\x85\xA0\x1680\x2028\x2029\x202F\x205F\x3000\xFEFF") |
                         CharacterSet(0x2000, 0x200A);
    }
    named.possibly = named.possibly | named.surely;
    return is_one_of(letter, "DWS") ? ~named : named;
}

PatternScanner::Class PatternScanner::bracketed_class() {
    const bool is_negated = skip("^");
    Class named;
    std::vector<CharacterSet::Range> ranges;
    while (!skip("]")) {
        if (const auto more = named_class()) {
            named = {named.surely | more->surely, named.possibly | more->possibly};
            continue;
        }
        if (rest().starts_with("[:")) reject("classes such as [:alpha:] are not supported", ErrorCode::unsupported);
        const char32_t first = character();
        const char32_t last = !rest().starts_with("-]") && skip("-") ? character() : first;
        if (last < first) reject("the range runs backwards");
        ranges.push_back({first, last});
    }
    const CharacterSet listed(std::move(ranges));
    const Class whole{named.surely | listed, named.possibly | listed};
    return is_negated ? ~whole : whole;
}

CharacterSet PatternScanner::characters() {
    if (skip("[")) return bracketed_class().surely;
    if (const auto named = named_class()) return named->surely;
    const char32_t code = character();
    return {code, code};
}

std::optional<int> PatternScanner::number() {
    take_while(" ");
    const std::string_view digits = take_while("0123456789");
    take_while(" ");
    if (digits.empty()) return std::nullopt;
    int value = unbounded;
    std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (value > max_repeats) reject(fmt::format("the count is above the limit of {}", max_repeats));
    return value;
}

std::optional<Count> PatternScanner::count() {
    if (skip("*")) return Count{};
    if (skip("+")) return Count{1};
    if (skip("?")) return Count{0, 1};
    const std::size_t start = offset_;
    if (!skip("{")) return std::nullopt;
    const auto least = number();
    const auto most = skip(",") ? number() : least;
    if ((!least && !most) || !skip("}")) {
        offset_ = start;
        return std::nullopt;
    }
    const Count count{least.value_or(0), most.value_or(unbounded)};
    if (count.min > count.max) reject("the counts run backwards");
    return count;
}

void PatternScanner::reject(std::string_view reason, ErrorCode code) const {
    const std::string_view before = text_.substr(0, offset_);
    const std::string_view line = before.substr(before.rfind('\n') + 1);
    const auto column = std::ranges::count_if(line, [](char byte) { return (byte & 0xC0) != 0x80; }) + 1;
    fail(code, "{}, line {}, column {}: {}", what_, std::ranges::count(before, '\n') + 1, column, reason);
}

}  // namespace qwenrt::grammar
