// The forward pass, written once for every backend.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/model/loaded_model.h"
#include "core/model/profiler.h"

namespace qwenrt {

// Adjacent blocks on one device, joined.
std::vector<Block> join_stages(std::span<const Block> blocks);

// One executor for each device of a network, which must outlive it.
class Transformer {
public:
    // A neighbour, which must outlive it too, never runs at the same time, and lends it its threads.
    Transformer(const Network& network, int threads, Transformer* neighbour = nullptr);

    // Caches the batch's keys and values, and answers its outputs' queries. Asks `interrupted` before each layer, and
    // returns false if it says so. Then only the batch's own cache slots and states have changed, to anything.
    bool forward(const Batch& batch, const std::function<bool()>& interrupted);
    // Of the last step, by output. A GPU may be at work until this returns. They are valid until the next step or copy.
    std::span<const RowResult> results();

    // Every row of the last step after the last layer, for a network with MTP. Valid until the next step.
    std::span<const float> final_residual(const Batch& batch);
    // These two are steps of other blocks than the network's, for MTP. The first returns its residual.
    std::span<const float> run_alone(const Block& block, const Batch& batch);
    void forward_from(std::span<const float> intermediate, std::span<const Block> stages, const Batch& batch);

    void copy_page(Page from, Page to);
    void copy_state(StateSlot from, StateSlot to);

    Profiler& profiler() { return profiler_; }
    [[nodiscard]] std::vector<OperationTime> profile() const { return profiler_.totals(); }
    [[nodiscard]] std::optional<Ceilings> measure_ceilings() const;

private:
    // What a stage begins with, unless it is empty.
    struct Input {
        Buffer buffer = Buffer::residual;
        std::span<const float> rows = {};
        std::span<const float> routing = {};
    };

    bool run(std::span<const Block> stages, const Batch& batch, Input input, StepMonitor& monitor);
    bool run_streamed(const Batch& batch, StepMonitor& monitor);
    StageRows read_rows(const Block& stage);

    const Network& network_;
    int threads_;
    Profiler profiler_;
    std::vector<std::unique_ptr<Executor>> executors_;  // by device
    std::vector<Block> stages_;
    // For a long prompt's rows, in place of so many of those. Then the residual of all rows.
    std::vector<Block> streamed_stages_;
    std::size_t replaced_stages_ = 0;
    std::vector<float> joined_residual_;
    std::vector<float> final_residual_;  // of a step in which not every row is an output
    int last_device_ = 0;                // that ran
};

}  // namespace qwenrt
