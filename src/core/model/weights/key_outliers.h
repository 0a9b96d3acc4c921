// Keeps the outliers that a layer's weights foretell out of its 8-bit keys. No score changes but for rounding.
#pragma once

#include <span>

#include "core/backend/backend.h"

namespace qwenrt {

// Sets the key centre, or rescales the norms. `key_bias` is [kv_width], or empty. Does nothing for 16-bit keys.
void smooth_keys(AttentionSource& source, std::span<const float> key_bias, const DeviceShape& shape, const Rope& rope);

}  // namespace qwenrt
