// Speculative decoding: which of a step's requests get draft tokens, and how many.
#pragma once

#include <optional>
#include <span>

#include "core/engine/draft_cost.h"
#include "core/engine/scheduler.h"
#include "core/model/loaded_model.h"

namespace qwenrt {

class Drafter {
public:
    Drafter(const Model::Impl& model, PageTable& pages);

    // Sets the draft of each chunk's task. `requests` counts the waiting ones too.
    void propose(std::span<const Scheduler::Chunk> chunks, int requests);
    void record(const Batch& batch, double seconds);

private:
    PageTable& pages_;
    int max_outputs_;
    bool uses_gpu_;
    std::optional<double> fixed_cost_;
    DraftCost measured_cost_;
};

}  // namespace qwenrt
