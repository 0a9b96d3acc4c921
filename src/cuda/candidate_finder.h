// Answers a step's candidate queries on the GPU, so that a few numbers cross the bus and not the whole vocabulary.
#pragma once

#include "cuda/kernels.h"
#include "cuda/runtime.h"
#include "cuda/scratch.h"

namespace qwenrt::cuda {

class CandidateFinder {
public:
    // `work` is the executor's.
    CandidateFinder(int vocabulary, const ScratchSizes& sizes, std::byte* work)
        : vocabulary_(vocabulary),
          work_(work),
          best_(sizes.candidates),
          host_masks_(sizes.masks),
          masks_(sizes.masks, "token masks") {}

    // Before a search whose queries have masks.
    void upload_masks(const Stream& stream, std::span<const Output> outputs) const;
    // Rows of logits are `width` long, which is the whole vocabulary where there are masks.
    void search(const Queue& queue, const StepTables& tables, int outputs, const float* logits, int width) const;
    // Once the stream has finished.
    [[nodiscard]] Candidates result(int output, int count) const;

private:
    int vocabulary_;
    std::byte* work_;
    PinnedMemory best_;
    PinnedMemory host_masks_;
    DeviceMemory masks_;
};

}  // namespace qwenrt::cuda
