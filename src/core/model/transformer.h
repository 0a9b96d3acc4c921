// The model, written once for every backend.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/backend/backend.h"
#include "core/backend/batch.h"
#include "core/model/loaded_model.h"
#include "core/model/profiler.h"

namespace qwenrt {

// One executor for each of a model's stages, which must outlive it.
class Transformer {
public:
    Transformer(std::span<const Stage> stages, int threads);

    // Caches the batch's keys and values, and computes its outputs' logits. Asks `interrupted` before each layer, and
    // returns false if it says so. Then only the batch's own cache slots have changed, and they may hold anything.
    bool forward(const Batch& batch, const std::function<bool()>& interrupted);

    // The last step's results. A row of logits is valid until the next call of any member.
    std::span<const float> logits(int output);
    Candidates candidates(int output);

    void copy_page(Page from, Page to);

    Profiler& profiler() { return profiler_; }
    [[nodiscard]] std::vector<OperationTime> profile() const { return profiler_.totals(); }
    [[nodiscard]] std::optional<Ceilings> measure_ceilings() const;

private:
    [[nodiscard]] bool lends(const Batch& batch) const;
    bool run_lent_layers(const Batch& batch, StepMonitor& monitor);

    std::span<const Stage> stages_;
    int threads_;
    Profiler profiler_;
    std::vector<std::unique_ptr<Executor>> executors_;
    std::vector<std::vector<Op>> ops_;  // by stage
    std::vector<Op> lent_ops_;
    std::vector<float> residual_;    // after the lent layers
    std::span<const float> logits_;  // [outputs, vocabulary rows], once read
};

}  // namespace qwenrt
