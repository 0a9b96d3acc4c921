// `qwen-inspect models`: what is on disk, and whether it would run here.
#pragma once

#include "qwenrt/model.h"

namespace qwenrt::tools {

void print_local_models(const ModelOptions& options, bool json);

}  // namespace qwenrt::tools
