// The flags that narrow what a model may write.
#pragma once

#include <map>
#include <optional>

#include "common/arguments.h"
#include "qwenrt/grammar.h"

namespace qwenrt::tools {

void add_constraint_flags(Arguments& arguments, std::optional<GrammarOptions>& grammar,
                          std::map<Token, float>& logit_bias);

}  // namespace qwenrt::tools
