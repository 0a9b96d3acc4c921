// What stands between untrusted JSON and the parser, which takes many times the text's size in memory.
// It needs nothing else of the library, so the tools include it too.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>

namespace qwenrt {

// Copying, comparing and printing JSON recurse.
inline constexpr std::size_t max_json_depth = 64;

struct JsonLimits {
    std::size_t values = SIZE_MAX;
    // In one object. A parser that keeps their order searches them one by one.
    std::size_t keys = SIZE_MAX;
    // The parser keeps all that it has read since a string began, and spells it out for an error's message.
    std::size_t mib_between_quotes = SIZE_MAX >> 20;
};

// The first limit that `json` exceeds, such as "64 levels of nesting". One pass that builds nothing, and leaves the
// faults of syntax to the parser.
inline std::optional<std::string> exceeded_json_limit(std::string_view json, const JsonLimits& limits) {
    std::array<std::size_t, max_json_depth + 1> keys{};  // of each open container, after one for the top level
    std::size_t depth = 0;
    std::size_t values = 0;
    std::size_t last_quote = 0;
    bool in_string = false;
    for (std::size_t at = 0; at < json.size(); ++at) {
        if (at - last_quote > limits.mib_between_quotes << 20) {
            return fmt::format("{} MiB between two quotation marks", limits.mib_between_quotes);
        }
        const char letter = json[at];
        if (letter == '"') {
            in_string = !in_string;
            last_quote = at;
        } else if (in_string) {
            if (letter == '\\') ++at;
        } else if (letter == '{' || letter == '[' || letter == ',') {
            if (letter != ',') {
                if (++depth > max_json_depth) return fmt::format("{} levels of nesting", max_json_depth);
                keys[depth] = 0;
            }
            if (++values > limits.values) return fmt::format("{} values", limits.values);
        } else if ((letter == '}' || letter == ']') && depth > 0) {
            --depth;
        } else if (letter == ':' && ++keys[depth] > limits.keys) {
            return fmt::format("{} keys in an object", limits.keys);
        }
    }
    return std::nullopt;
}

// The parser's message opens with the exception's id, and may go on to quote a token of any length.
inline std::string_view json_fault(const std::exception& parser_error) {
    std::string_view message = parser_error.what();
    message.remove_prefix(message.find("] ") + 2);
    return message.substr(0, std::min<std::size_t>(message.find("; last read"), 300));
}

}  // namespace qwenrt
