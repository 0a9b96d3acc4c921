// The launches of a RouterOp's scores, and of an ExpertsOp.
#pragma once

#include "core/backend/buffer_sizes.h"
#include "cuda/borrowed.h"
#include "cuda/routing.h"
#include "cuda/tile_products.h"

namespace qwenrt::cuda {

// Consecutive rows of the residual.
struct ExpertRows {
    float* residual;
    int rows;
    RouterResults routed;
    // Whether they are a long prompt. Other rows take the kernels that keep a decode row's bits.
    bool is_long = false;
    NormedOperand input = {};  // of the gates, if an earlier kernel has written it
    NormedOperand next = {};   // to be written, unless it has no values
};

class Experts {
public:
    // `work` is the executor's.
    Experts(const DeviceShape& shape, const Queue& queue, const Stream& stream, const ScratchSizes& sizes,
            std::byte* work, const TileProducts& tile_products, PromptProducts& prompt_products);

    // For experts on another device.
    void score(const RouterOp& op, const ExpertRows& rows, WeightSupply& weights) const;
    // The launch that chooses also scores for `router`, unless another device has.
    void add(const std::optional<RouterOp>& router, const ExpertsOp& op, const ExpertRows& rows, WeightSupply& weights);

private:
    [[nodiscard]] ExpertGroups groups_for(const ExpertsOp& op, const ExpertRows& rows) const;
    [[nodiscard]] Router router_for(const std::optional<RouterOp>& op, const ExpertRows& rows,
                                    WeightSupply& weights) const;
    [[nodiscard]] Routing routing_of(const ExpertRows& rows) const;
    [[nodiscard]] NormedOperand slot_operand(const DeviceLinear& weights, std::byte* memory,
                                             const ExpertRows& rows) const;
    void multiply(Product product, Handover handover, std::byte* memory, const ExpertRows& rows);

    ExpertShape shape_;
    int width_;
    const Queue& queue_;
    const TileProducts& tile_products_;
    PromptProducts& prompt_products_;
    DeviceMemory choices_;
    DeviceMemory slot_rows_;
    DeviceMemory groups_;
    DeviceMemory arrivals_;
    // Within `work`, with a row for each slot.
    std::byte* outputs_;  // before them, the gates' rounded inputs
    float* gated_;
    std::byte* down_inputs_;
    float* factors_;
};

}  // namespace qwenrt::cuda
