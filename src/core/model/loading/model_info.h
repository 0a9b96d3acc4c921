#pragma once

#include "core/model/weights/weights.h"
#include "qwenrt/model.h"

namespace qwenrt {

// Types and bytes are those of `weights`, so they follow any conversion.
ModelInfo describe_model(const Checkpoint& checkpoint, const Config& config, const Weights& weights,
                         const LogCallback& on_log = {});

// The model's own values, or else those that its family publishes.
Sampling recommended_sampling(const Checkpoint& checkpoint, const Config& config);
// The same for answers without reasoning.
Sampling no_think_sampling(const Checkpoint& checkpoint, const Config& config);

}  // namespace qwenrt
