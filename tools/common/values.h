// The values of flags. Each parser throws UsageError.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/console.h"

namespace qwenrt::tools {

// The largest count of tokens that a flag takes. The sum of a few still fits an int.
inline constexpr int most_tokens = 1 << 28;

int parse_int(std::string_view text, int least, int most = most_tokens);
// A count, or -1 for no limit.
std::optional<int> parse_limit(std::string_view text);
// A 64-bit seed, or -1 for a random one.
std::optional<std::uint64_t> parse_seed(std::string_view text);
float parse_float(std::string_view text, float least, float most = std::numeric_limits<float>::max());
// "1,2,8-32*2,100-300+100": numbers, and ranges with a step that adds (1 by default) or multiplies.
std::vector<int> parse_int_list(std::string_view text, int least, int most = most_tokens);

std::vector<std::string> split_list(std::string_view text, std::string_view separators = ",");
std::string lower_case(std::string_view text);
// As llama.cpp reads \n, \r, \t, \', \", \\ and \xHH. Any other backslash stays.
std::string unescape(std::string_view text);

template <class T>
T parse_choice(std::string_view text, std::initializer_list<std::pair<std::string_view, T>> choices) {
    std::string names;
    for (const auto& [name, value] : choices) {
        if (name == lower_case(text)) return value;
        names += names.empty() ? "" : ", ";
        names += name;
    }
    fail<UsageError>("'{}' is not one of {}", text, names);
}

}  // namespace qwenrt::tools
