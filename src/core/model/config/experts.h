// The settings of a mixture of experts.
#pragma once

#include <string>

#include "core/model/config/config.h"

namespace qwenrt {

// Both follow the rest of the shape, and refuse ways of routing that qwenrt lacks.
void read_json_experts(const Settings& settings, Config& config);
void read_gguf_experts(const Settings& settings, const std::string& prefix, Config& config);

}  // namespace qwenrt
