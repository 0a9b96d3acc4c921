#include "common/values.h"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace qwenrt::tools {
namespace {

constexpr std::size_t longest_list = 10'000;

template <class T>
std::optional<T> to_number(std::string_view text) {
    T value{};
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, value);
    if (error != std::errc{} || stop != end) return std::nullopt;
    return value;
}

void append_range(std::string_view text, std::size_t dash, int least, int most, std::vector<int>& values) {
    const std::size_t sign = std::min(text.find_first_of("+*", dash), text.size());
    const bool multiplies = text.substr(sign).starts_with('*');
    const int first = parse_int(text.substr(0, dash), multiplies ? std::max(least, 1) : least, most);
    const int last = parse_int(text.substr(dash + 1, sign - dash - 1), first, most);
    const int step = sign == text.size() ? 1 : parse_int(text.substr(sign + 1), multiplies ? 2 : 1);
    for (std::int64_t value = first; value <= last; value = multiplies ? value * step : value + step) {
        if (values.size() >= longest_list) fail<UsageError>("'{}' has more than {} values", text, longest_list);
        values.push_back(static_cast<int>(value));
    }
}

}  // namespace

int parse_int(std::string_view text, int least, int most) {
    const std::optional<int> value = to_number<int>(text);
    if (!value || *value < least || *value > most) {
        fail<UsageError>("'{}' is not a whole number from {} to {}", text, least, most);
    }
    return *value;
}

std::optional<int> parse_limit(std::string_view text) {
    const int value = parse_int(text, -1, std::numeric_limits<int>::max());
    return value < 0 ? std::nullopt : std::optional(value);
}

std::optional<std::uint64_t> parse_seed(std::string_view text) {
    const std::optional<std::uint64_t> seed = to_number<std::uint64_t>(text);
    if (!seed && text != "-1") fail<UsageError>("'{}' is neither -1 nor a whole number below 2^64", text);
    return seed;
}

float parse_float(std::string_view text, float least, float most) {
    const std::optional<float> value = to_number<float>(text);
    if (value && *value >= least && *value <= most) return *value;
    if (most == std::numeric_limits<float>::max()) fail<UsageError>("'{}' is not a number of {} or more", text, least);
    fail<UsageError>("'{}' is not a number from {} to {}", text, least, most);
}

std::vector<int> parse_int_list(std::string_view text, int least, int most) {
    std::vector<int> values;
    for (const std::string& item : split_list(text)) {
        const std::size_t dash = item.find('-', 1);
        if (dash == std::string::npos) {
            values.push_back(parse_int(item, least, most));
        } else {
            append_range(item, dash, least, most, values);
        }
    }
    return values;
}

std::vector<std::string> split_list(std::string_view text, std::string_view separators) {
    std::vector<std::string> items;
    for (std::size_t start = 0; start <= text.size();) {
        const std::size_t end = std::min(text.find_first_of(separators, start), text.size());
        items.emplace_back(text.substr(start, end - start));
        start = end + 1;
    }
    return items;
}

std::string unescape(std::string_view text) {
    constexpr std::string_view letters = "nrt'\"\\";
    constexpr std::string_view meanings = "\n\r\t'\"\\";
    std::string result;
    for (; !text.empty(); text.remove_prefix(1)) {
        const std::size_t letter = text.size() >= 2 && text[0] == '\\' ? letters.find(text[1]) : std::string_view::npos;
        unsigned char byte = 0;
        if (letter != std::string_view::npos) {
            result += meanings[letter];
            text.remove_prefix(1);
        } else if (text.size() >= 4 && text.starts_with("\\x") &&
                   std::from_chars(text.data() + 2, text.data() + 4, byte, 16).ptr == text.data() + 4) {
            result += static_cast<char>(byte);
            text.remove_prefix(3);
        } else {
            result += text[0];
        }
    }
    return result;
}

std::string lower_case(std::string_view text) {
    std::string lower(text);
    for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    return lower;
}

}  // namespace qwenrt::tools
