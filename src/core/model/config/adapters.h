// The LoRA adapters that a model is to run with.
#pragma once

#include "core/model/config/config.h"
#include "qwenrt/model.h"

namespace qwenrt {

// Opens them, and unties the head if they change it or the embedding.
void add_adapters(const std::vector<LoraAdapter>& wanted, Config& config);

// For the plan's summary; empty without adapters.
std::string adapters_text(const Config& config);

}  // namespace qwenrt
