// Answers a step's candidate queries on the GPU, so that a few numbers cross the bus and not the whole vocabulary.
#pragma once

#include <vector>

#include "cuda/kernels.h"
#include "cuda/runtime.h"
#include "cuda/scratch.h"

namespace qwenrt::cuda {

class CandidateFinder {
public:
    CandidateFinder(int vocabulary, const ScratchSizes& sizes, const Stream& stream);

    // Results can be read once the stream has finished.
    void search(const Queue& queue, std::span<const Output> outputs, const float* logits);
    [[nodiscard]] Candidates result(int output) const;

private:
    void upload_queries(std::span<const Output> outputs);

    int vocabulary_;
    const Stream& stream_;
    DeviceMemory queries_;
    DeviceMemory scratch_;
    DeviceMemory other_scratch_;

    std::vector<std::uint32_t> query_words_;
    std::vector<int> counts_;         // [outputs]
    std::vector<CandidateKey> keys_;  // [outputs, the greatest count]
};

}  // namespace qwenrt::cuda
