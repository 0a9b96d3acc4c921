// A task that reports the logits of a given text.
#pragma once

#include "core/engine/task.h"

namespace qwenrt {

class Scoring final : public Task {
public:
    // `on_logits` must outlive the task. Throws invalid_argument or context_full.
    Scoring(const Model& model, std::span<const Token> text, int first, const LogitsCallback& on_logits);

    void add_outputs(Batch& batch, const Segment& segment) override;
    int consume(const Segment& segment, std::span<const RowResult> results, Clock::time_point step_start) override;
    void deliver() override;

private:
    const LogitsCallback& on_logits_;
    std::span<const RowResult> undelivered_;  // of the positions just before `scored_from`
};

}  // namespace qwenrt
