#include "core/base/json_tree.h"

#include <sstream>

#include "core/base/fail.h"
#include "core/base/json_limits.h"

namespace qwenrt {

void check_json_limits(std::string_view json, std::string_view source, ErrorCode code, std::size_t most_values) {
    const auto limit = exceeded_json_limit(json, {.values = most_values, .mib_between_quotes = 2});
    if (limit) fail(code, "{} has more than the limit of {}", source, *limit);
}

void reject_json(const std::exception& error, std::string_view source, ErrorCode code) {
    fail(code, "{} is not valid JSON: {}", source, json_fault(error));
}

JsonTree parse_json(std::string_view text, std::string_view source, std::size_t most_values) {
    if (text.size() > max_json_bytes) {
        fail(ErrorCode::bad_file, "{} has {} bytes of JSON, and the limit is {} MiB", source, text.size(),
             max_json_bytes >> 20);
    }
    check_json_limits(text, source, ErrorCode::bad_file, most_values);
    try {
        // Only from a stream does the parser fill a value that we own.
        JsonTree tree;
        std::istringstream stream{std::string(text)};
        stream >> static_cast<nlohmann::json&>(tree);
        if ((stream >> std::ws).peek() > 0) {
            fail(ErrorCode::bad_file, "{} is not valid JSON: text follows its end", source);
        }
        return tree;
    } catch (const nlohmann::json::exception& error) {
        reject_json(error, source, ErrorCode::bad_file);
    }
}

const nlohmann::json& member(const nlohmann::json& object, std::string_view key) {
    static const nlohmann::json null;
    const auto found = object.find(key);
    return found == object.end() ? null : *found;
}

}  // namespace qwenrt
