// What stands between untrusted JSON and the parser, which takes many times the text's size in memory.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace qwenrt::tools {

// The first limit that `json` exceeds, such as "64 levels of nesting". One pass that builds nothing, and leaves the
// faults of syntax to the parser.
std::optional<std::string> exceeded_json_limit(std::string_view json);

}  // namespace qwenrt::tools
