// The flags of llama.cpp that model cards and scripts use, and that have no place in our own --help.
#pragma once

#include "common/arguments.h"
#include "qwenrt/model.h"

namespace qwenrt::tools {

// Call it last: it leaves alone the flags to which the tool has given a meaning.
void add_llama_flags(Arguments& arguments, ModelOptions& options);

}  // namespace qwenrt::tools
