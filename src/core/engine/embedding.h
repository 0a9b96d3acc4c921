// A task that reads a vector or a score from the last hidden state of each of many prompts.
#pragma once

#include <list>
#include <vector>

#include "core/engine/pooled_inputs.h"
#include "core/engine/task.h"

namespace qwenrt {

// Each prompt runs as a part of its own. Only enough parts to fill a step are with the scheduler at once, so another
// request waits for those, and not for the rest.
class Embedding final : public Task {
public:
    Embedding(const Model& model, PooledInputs inputs);

    void enter(Scheduler& scheduler) override;
    void leave(Scheduler& scheduler) noexcept override;
    void add_outputs(Batch& /*batch*/, const Segment& /*segment*/) override {}
    int consume(const Segment& /*segment*/, std::span<const RowResult> /*results*/,
                Clock::time_point /*step_start*/) override {
        return 0;
    }
    // Hands over the values of the leading parts that have ended, and starts more.
    void deliver() override;

private:
    class Part final : public Task {
    public:
        Part(Embedding& owner, int place);

        void add_outputs(Batch& batch, const Segment& segment) override;
        int consume(const Segment& segment, std::span<const RowResult> results, Clock::time_point step_start) override;
        void leave(Scheduler& scheduler) noexcept override;

        int index;
        std::vector<float> values;
        bool has_begun = false;
        bool has_left = false;

    private:
        Embedding& owner_;
    };

    void start_parts();

    PooledInputs inputs_;
    Scheduler* scheduler_ = nullptr;
    std::list<Part> parts_;  // in order; from the first that is not handed over to the last that has started
    int started_ = 0;
};

}  // namespace qwenrt
