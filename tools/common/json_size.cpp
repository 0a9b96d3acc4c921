#include "common/json_size.h"

#include <fmt/core.h>

#include <vector>

namespace qwenrt::tools {

std::optional<std::string> exceeded_json_limit(std::string_view json) {
    constexpr std::size_t max_depth = 64;
    constexpr int max_keys = 1024;  // in one object; the parser searches them one by one
    constexpr int max_values = 300'000;
    std::vector<int> keys{0};  // of each open container, after one for the top level
    int values = 0;
    bool in_string = false;
    for (std::size_t at = 0; at < json.size(); ++at) {
        const char letter = json[at];
        if (letter == '"') {
            in_string = !in_string;
        } else if (in_string) {
            if (letter == '\\') ++at;
        } else if (letter == '{' || letter == '[' || letter == ',') {
            if (letter != ',') keys.push_back(0);
            if (keys.size() > max_depth + 1) return fmt::format("{} levels of nesting", max_depth);
            if (++values > max_values) return fmt::format("{} values", max_values);
        } else if ((letter == '}' || letter == ']') && keys.size() > 1) {
            keys.pop_back();
        } else if (letter == ':' && ++keys.back() > max_keys) {
            return fmt::format("{} keys in an object", max_keys);
        }
    }
    return std::nullopt;
}

}  // namespace qwenrt::tools
