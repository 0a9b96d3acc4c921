#include "core/engine/drafter.h"

#include <algorithm>

#include "core/engine/task.h"
#include "core/model/planning/placement.h"

namespace qwenrt {

Drafter::Drafter(const Model::Impl& model, PageTable& pages)
    : pages_(pages),
      max_outputs_(model.network.head_shape().max_outputs),
      uses_gpu_(model.network.uses_gpu()),
      fixed_cost_(model.draft_row_cost) {}

void Drafter::propose(std::span<const Scheduler::Chunk> chunks, int requests) {
    for (const Scheduler::Chunk& chunk : chunks) chunk.sequence->draft.clear();
    // Beside a prompt, arithmetic binds, and a wrong draft token would cost as much as a right one saves.
    if (chunks.back().sequence->kind() != RowKind::decode) return;
    // On a GPU, a prompt's last bits depend on the steps that it falls into, which a neighbour's drafts would shift.
    if (uses_gpu_ && requests > 1) return;

    int remaining = static_cast<int>(chunks.size());
    int spare_outputs = max_outputs_ - remaining;
    // Every request waits for every drafted row.
    const double row_cost = fixed_cost_.value_or(measured_cost_.per_row()) * remaining;
    for (const Scheduler::Chunk& chunk : chunks) {
        Task& task = task_of(chunk.sequence);
        const int most = std::min({ceil_div(spare_outputs, remaining--), max_draft_tokens, task.most_draft_tokens()});
        task.attempt([&] { task.propose(most, row_cost); });
        if (!pages_.grow(task, static_cast<int>(task.draft.size()))) task.draft.clear();
        spare_outputs -= static_cast<int>(task.draft.size());
    }
}

void Drafter::record(const Batch& batch, double seconds) {
    if (batch.segments.back().kind != RowKind::decode) return measured_cost_.forget_plain_time();
    const int requests = static_cast<int>(batch.segments.size());
    measured_cost_.record(requests, batch.rows() - requests, seconds);
}

}  // namespace qwenrt
