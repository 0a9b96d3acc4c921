#include "core/base/json_limits.h"

#include <algorithm>

#include "core/base/fail.h"

namespace qwenrt {
namespace {

// Copying, comparing and printing JSON recurse.
constexpr int max_json_depth = 64;
// The parser keeps all that it has read since a string began, and spells it out for an error's message.
constexpr std::size_t max_mib_between_quotes = 2;

}  // namespace

void check_json_limits(std::string_view json, std::string_view source, ErrorCode code, std::size_t most_values) {
    const auto check_run = [&](std::size_t bytes) {
        if (bytes <= max_mib_between_quotes << 20) return;
        fail(code, "{} has more than the limit of {} MiB between two quotation marks", source, max_mib_between_quotes);
    };
    int depth = 0;
    std::size_t values = 0;
    std::size_t last_quote = 0;
    for (std::size_t i = 0; i < json.size(); ++i) {
        const char c = json[i];
        if (c == '"') {
            const std::size_t opening = i++;
            while (i < json.size() && json[i] != '"') i += json[i] == '\\' ? 2 : 1;
            check_run(std::max(opening - last_quote, i - opening));
            last_quote = std::min(i, json.size());
        } else if (c == ']' || c == '}') {
            --depth;
        } else if (c == '[' || c == '{' || c == ',') {
            depth += c == ',' ? 0 : 1;
            if (depth > max_json_depth) fail(code, "{} nests JSON deeper than {} levels", source, max_json_depth);
            if (++values > most_values) fail(code, "{} has more than the limit of {} values", source, most_values);
        }
    }
    check_run(json.size() - last_quote);
}

void reject_json(const std::exception& error, std::string_view source, ErrorCode code) {
    // The message opens with the exception's id, and may go on to quote a token of any length.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    fail(code, "{} is not valid JSON: {}", source, reason.substr(0, reason.find("; last read")).substr(0, 300));
}

}  // namespace qwenrt
