// When a GPU should run prompt rows through the CPU's layers, and how a batch is cut for that.
#pragma once

#include <optional>

#include "core/backend/batch.h"
#include "core/tensor/tensor.h"

namespace qwenrt {

// The prompt rows from which the CPU takes longer to multiply by a weight than the bus takes to carry it. It goes by
// what both are rated for: were it timed, a run on a GPU would not repeat exactly.
int least_lent_rows(TensorType type, int threads, std::optional<double> bus_bytes_per_s);

// Without outputs.
Batch rows_of_kind(const Batch& batch, RowKind kind);

}  // namespace qwenrt
