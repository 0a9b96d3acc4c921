#pragma once

#include <string_view>

#include "core/text/grammar/rules.h"

namespace qwenrt::grammar {

// Adds the rules of a grammar in llama.cpp's GBNF, and returns its root.
Expression gbnf_rules(Rules& rules, std::string_view text);

}  // namespace qwenrt::grammar
