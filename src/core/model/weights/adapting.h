// Finds what LoRA adapters do to each of a model's weights. Nothing is read yet.
#pragma once

#include <set>
#include <string>

#include "core/model/blocks.h"
#include "core/model/weights/low_rank.h"

namespace qwenrt {

// For the adapters in a config, which must outlive it.
class AdapterMerger {
public:
    explicit AdapterMerger(const Config& config) : config_(config) {}

    // `weight` is in the blocks' order. Throws bad_file for an adapter's tensor of the wrong shape.
    Weight adapt(Weight weight, int layer);

    // Throws for an adapter's tensor that no weight has taken.
    void reject_unused() const;

private:
    // A weight, as one adapter names and orders it.
    class Target;

    MatrixSource adapt_experts(const MatrixSource& stack, std::span<Target> targets);

    const Config& config_;
    std::set<const StoredTensor*> used_;
};

}  // namespace qwenrt
