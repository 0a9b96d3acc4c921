// Chooses each block's device, and the sizes of the KV cache and of a step.
#pragma once

#include "core/model/planning/placement.h"

namespace qwenrt {

// The context shrinks this far before a layer leaves the GPUs.
inline constexpr int least_automatic_context = 4096;
inline constexpr int usual_batch = 512;
// An automatic cache grows by so many tokens at a time.
inline constexpr int cache_step = 256;

// Where nothing fits, returns the nearest miss, with the least cache.
Placement place(const ModelSizes& model, const Budgets& budgets, const PlanRequest& request);

}  // namespace qwenrt
