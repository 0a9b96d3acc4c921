// The launches of an ExpertsOp's routed experts, and of its sum.
#pragma once

#include "cuda/borrowed.h"
#include "cuda/routing.h"
#include "cuda/tile_products.h"

namespace qwenrt::cuda {

// Consecutive rows of the residual.
struct ExpertRows {
    float* residual;
    int rows;
    // Whether they are a long prompt. Other rows take the kernels that keep a decode row's bits.
    bool is_long;
    const float* shared_outputs;
    NormedOperand input;  // of the gates, if an earlier kernel has written it
    NormedOperand next;   // to be written, unless it has no values
};

class Experts {
public:
    // `work` is the executor's.
    Experts(const DeviceShape& shape, const Queue& queue, const Stream& stream, const ScratchSizes& sizes,
            std::byte* work, const TileProducts& tile_products, PromptProducts& prompt_products);

    // [rows, width], for the shared expert's ordinary products.
    [[nodiscard]] float* shared_outputs() const { return shared_outputs_.data<float>(); }
    void add(const ExpertsOp& op, const ExpertRows& rows, WeightSupply& weights);

private:
    [[nodiscard]] ExpertGroups groups_for(const ExpertsOp& op, const ExpertRows& rows) const;
    void route(const ExpertsOp& op, const ExpertRows& rows, const ExpertGroups& groups, WeightSupply& weights) const;
    [[nodiscard]] NormedOperand slot_operand(const DeviceLinear& weights, std::byte* memory,
                                             const ExpertRows& rows) const;
    void multiply(Product product, Handover handover, std::byte* memory, const ExpertRows& rows);

    ExpertShape shape_;
    int width_;
    const Queue& queue_;
    const TileProducts& tile_products_;
    PromptProducts& prompt_products_;
    DeviceMemory scores_;
    DeviceMemory choices_;
    DeviceMemory slot_rows_;
    DeviceMemory groups_;
    DeviceMemory arrivals_;
    DeviceMemory shared_outputs_;
    Routing routing_;
    // Within `work`, with a row for each slot.
    std::byte* outputs_;  // before them, the gates' rounded inputs
    float* gated_;
    std::byte* down_inputs_;
    float* factors_;
};

}  // namespace qwenrt::cuda
