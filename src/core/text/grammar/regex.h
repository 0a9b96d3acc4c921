#pragma once

#include <string_view>

#include "core/text/grammar/languages.h"

namespace qwenrt::grammar {

// JSON Schema's patterns may match anywhere in a string.
enum class Match { whole_text, anywhere };

// Reads the part of ECMAScript's syntax that describes regular languages. `what` names the pattern in messages.
Language read_regex(Languages& languages, std::string_view pattern, Match match, std::string_view what = "the regex");

}  // namespace qwenrt::grammar
