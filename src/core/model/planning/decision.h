// The planner's question, put for a real model, and its answer in words.
#pragma once

#include "core/model/config/config.h"
#include "core/model/planning/device_budgets.h"
#include "core/model/planning/planner.h"
#include "core/model/weights/weights.h"

namespace qwenrt {

struct Decision {
    Placement placement;
    Plan plan;
};

// What a placement that does not fit needs, and what there is.
std::string shortage(const Placement& placement);

// As place().
Placement place_model(const Checkpoint& checkpoint, const Config& config, const Weights& weights,
                      const Budgets& budgets, const ModelOptions& options);

// Gives up the MTP block if the model does not fit with it, or if it would push a model that GPUs hold off them.
void drop_mtp_without_room(const Checkpoint& checkpoint, Config& config, Weights& weights, const Budgets& budgets,
                           const ModelOptions& options);

// Throws out_of_memory, with what would fit, or device where a GPU is required and none can run a layer.
Decision decide_placement(const Checkpoint& checkpoint, const Config& config, const Weights& weights,
                          const DeviceBudgets& found, const ModelOptions& options);

}  // namespace qwenrt
