#include "core/formats/json_limits.h"

#include "core/fail.h"

namespace qwenrt {
namespace {

// Copying, comparing and printing JSON recurse.
constexpr int max_json_depth = 64;
// The parser keeps all that it has read since a string began, and spells it out for an error's message.
constexpr std::size_t max_mib_between_quotes = 2;

}  // namespace

void check_json_limits(std::string_view json, std::string_view source, ErrorCode code, std::size_t most_values) {
    int depth = 0;
    std::size_t values = 0;
    std::size_t last_quote = 0;
    bool in_string = false;
    for (std::size_t i = 0; i < json.size(); ++i) {
        const char c = json[i];
        if (i - last_quote > max_mib_between_quotes << 20) {
            fail(code, "{} has more than the limit of {} MiB between two quotation marks", source,
                 max_mib_between_quotes);
        }
        if (c == '"') {
            in_string = !in_string;
            last_quote = i;
        } else if (in_string) {
            i += c == '\\' ? 1 : 0;
        } else if (c == ']' || c == '}') {
            --depth;
        } else if (c == '[' || c == '{' || c == ',') {
            depth += c == ',' ? 0 : 1;
            if (depth > max_json_depth) fail(code, "{} nests JSON deeper than {} levels", source, max_json_depth);
            if (++values > most_values) fail(code, "{} has more than the limit of {} values", source, most_values);
        }
    }
}

void reject_json(const std::exception& error, std::string_view source, ErrorCode code) {
    // The message opens with the exception's id, and may go on to quote a token of any length.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    fail(code, "{} is not valid JSON: {}", source, reason.substr(0, reason.find("; last read")).substr(0, 300));
}

}  // namespace qwenrt
