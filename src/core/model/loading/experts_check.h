// The start-up check's part for RouterOp and ExpertsOp.
#pragma once

#include "core/model/loading/self_check.h"

namespace qwenrt {

// As self_check().
void check_experts(const BackendMaker& tested, const BackendMaker& trusted, const DeviceShape& model,
                   std::span<const TensorType> types);

}  // namespace qwenrt
