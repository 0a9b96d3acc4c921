// The settings of a hybrid: which layers have Gated DeltaNet, its heads, the part of a head that RoPE turns, and MTP.
#pragma once

#include <string>

#include "core/model/config/config.h"

namespace qwenrt {

// Both follow the rest of the shape, and do nothing for other architectures.
void read_json_hybrid(const Checkpoint& checkpoint, Config& config);
void read_gguf_hybrid(const Checkpoint& checkpoint, const std::string& prefix, Config& config);

// Config::is_recurrent for a model in which every `interval`th layer has attention.
std::vector<bool> recurrent_layers(int layers, int interval);

}  // namespace qwenrt
