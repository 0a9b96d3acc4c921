// The part of Jinja that chat templates use, set up as transformers sets it up.
#pragma once

#include <string_view>

#include "tokenizer/jinja/value.h"

namespace qwenrt::jinja {

// Throws chat_template, naming `what` and the line, for a fault, an unsupported construct or a limit.
Text render(std::string_view source, const Variables& variables, std::string_view what);
// Throws likewise for what shows without variables.
void check_syntax(std::string_view source, std::string_view what);

}  // namespace qwenrt::jinja
