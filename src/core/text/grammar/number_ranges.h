// Conditions on the text of a JSON number that has no exponent, and is no negative zero.
#pragma once

#include <string_view>

#include "core/text/grammar/languages.h"

namespace qwenrt::grammar {

// `bound` is written in the same way.
Language numbers_above(Languages& languages, std::string_view bound, bool or_equal);

}  // namespace qwenrt::grammar
