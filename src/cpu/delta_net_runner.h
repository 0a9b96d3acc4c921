#pragma once

#include "core/backend/backend.h"
#include "core/base/platform/pages.h"
#include "cpu/kernels.h"
#include "cpu/thread_pool.h"

namespace qwenrt::cpu {

// Owns the states, and spreads Gated DeltaNet over the threads. A task is one value head of one segment.
class DeltaNetRunner {
public:
    DeltaNetRunner(const DeviceShape& shape, const Kernels& kernels, ThreadPool& pool);

    // `in` is [rows][input_width] and `out` is [rows][value_width].
    void run(const Batch& batch, int layer, const DeltaNetSource& weights, const float* in, float* out);
    void copy_state(StateSlot from, StateSlot to);
    [[nodiscard]] HostStates host_states() const { return {states_.as<float>(), shape_.layers}; }

private:
    // One layer's share of one segment.
    struct Part {
        const Segment& segment;
        const DeltaNetSource& weights;
        float* state;
        const float* in;  // at the segment's first row, as `out` is
        float* out;

        [[nodiscard]] int end() const { return segment.first_position + segment.rows; }
    };

    [[nodiscard]] float* history_row(const Part& part, int position) const;
    [[nodiscard]] const float* input_at(const Part& part, int position) const;
    void prepare(const Part& part, int head, int position, DeltaToken& token) const;
    void advance(const Part& part, int head, int from, int to, float* matrix) const;
    void run_head(const Part& part, int head, int thread) const;

    const DeltaNetShape& shape_;
    const DeltaNetKernels& kernels_;
    ThreadPool& pool_;
    Pages states_;
    Pages zeros_;          // an input row before the start
    Pages thread_copies_;  // of one head's S
};

}  // namespace qwenrt::cpu
