// Python's two ways to fill in a string. The pattern and the values keep their origins.
#pragma once

#include "tokenizer/jinja/builtins.h"

namespace qwenrt::jinja {

// pattern % values, which are a tuple, a dict or one value.
Text format_percent(const Text& pattern, const Value& values, Budget& budget);
// pattern.format(arguments)
Text format_braces(const Text& pattern, const Arguments& arguments, Budget& budget);

}  // namespace qwenrt::jinja
