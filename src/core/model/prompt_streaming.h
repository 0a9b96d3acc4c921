// A GPU runs prompt rows through the CPU's blocks, whose weights cross the bus for each step.
#pragma once

#include <span>

#include "core/model/loaded_model.h"

namespace qwenrt {

// The second device borrows those of the first `blocks` that the first device has, except the embedding.
StreamedBlocks stream_blocks(const Network& network, int blocks, int least_rows);

// Points borrowed mixers at the cache and the states of the CPU's executor.
void lend_memory(const Executor& cpu, Block& block);

// Without outputs.
Batch rows_of_kind(const Batch& batch, RowKind kind);

[[nodiscard]] int prompt_rows(const Batch& batch);

}  // namespace qwenrt
