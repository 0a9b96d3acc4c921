#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/text/grammar/languages.h"

namespace qwenrt::grammar {

// A regex for strings that are valid in one of JSON Schema's formats: those in common use, if not all of them.
std::optional<std::string> format_regex(std::string_view format, Count length);

// The same for a "uri" or an "email" within a long `length`. Unlike the intersection of a format and a length, this has
// no state for each character.
std::optional<std::string> bounded_format_regex(std::string_view format, Count length);

}  // namespace qwenrt::grammar
