// A GPU runs prompt rows through the CPU's layers, whose weights cross the bus for each step.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/model/loaded_model.h"

namespace qwenrt {

// The prompt rows from which the CPU takes longer to multiply by a weight than the bus takes to carry it. It goes by
// what both are rated for: were it timed, a run on a GPU would not repeat exactly.
int least_streamed_rows(TensorType type, int threads, std::optional<double> bus_bytes_per_s);

// The second device borrows the first one's layers.
StreamedLayers stream_layers(const Network& network, int least_rows);

// Takes the place of a step's first stage.
class StreamedStage {
public:
    // `own_ops` are that stage's: the embedding, then the layers.
    StreamedStage(const StreamedLayers& layers, std::span<const Op> own_ops, Executor& cpu, Executor& gpu);

    [[nodiscard]] bool pays_for(const Batch& batch) const;
    // The residual of all rows, or nothing if the monitor stopped the work. Both executors need a new begin_step().
    std::optional<std::span<const float>> run(const Batch& batch, StepMonitor& monitor);

private:
    bool run_and_keep(Executor& executor, std::span<const Op> ops, StepMonitor& monitor);

    std::span<const Op> own_ops_;
    std::vector<Op> streamed_ops_;
    int least_rows_;
    Executor& cpu_;
    Executor& gpu_;
    std::vector<float> residual_;
};

}  // namespace qwenrt
