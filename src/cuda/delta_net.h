// The recurrent states, and the launches of DeltaNet over them.
#pragma once

#include "cuda/kernels.h"
#include "cuda/runtime.h"
#include "cuda/scratch.h"
#include "cuda/step.h"

namespace qwenrt::cuda {

struct DeviceDeltaNet final : DeltaNetWeights {
    DeviceDeltaNet(const DeltaNetSource& source, std::uint64_t new_id, const Stream& stream);

    std::uint64_t id;  // unlike an address, never used again
    DeviceMemory convolution;
    DeviceMemory decay_rate;
    DeviceMemory decay_bias;
    DeviceMemory norm;
    float norm_epsilon;
};

class RecurrentStates {
public:
    // `work` is the executor's.
    RecurrentStates(const DeviceShape& shape, const ScratchSizes& sizes, const Queue& queue, const Stream& stream,
                    const Step& step, std::byte* work);

    [[nodiscard]] DeltaNet over(const DeltaNetOp& op, const float* in, float* heads) const;
    void run_decode_rows(const DeltaNet& net, int rows) const;
    // Borrowed states come to the GPU first, and are back in the host's memory on return.
    void run_prompt_rows(const DeltaNet& net, const DeltaNetOp& op, RowCounts rows) const;
    void copy_state(StateSlot from, StateSlot to) const;

private:
    DeltaNetShape shape_;
    const Queue& queue_;
    const Stream& stream_;
    const Step& step_;
    float* prepared_;
    DeviceMemory states_;    // [slot][layer]
    DeviceMemory borrowed_;  // [slot], for one layer of the CPU's
    DeviceMemory arrivals_;
};

}  // namespace qwenrt::cuda
