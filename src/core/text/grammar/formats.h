#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/text/grammar/languages.h"

namespace qwenrt::grammar {

// A regex for strings that are valid in one of JSON Schema's formats: those in common use, if not all of them.
std::optional<std::string> format_regex(std::string_view format);

// The same for the format "uri", with lengths within `length`, unless that is too narrow. Unlike the intersection of a
// format and a length, this has no state for each character of the path.
std::optional<std::string> bounded_uri_regex(Count length);

}  // namespace qwenrt::grammar
