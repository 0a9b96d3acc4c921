#pragma once

#include <array>
#include <cstdint>

#include "core/backend/buffer_sizes.h"
#include "cpu/linear_runner.h"
#include "cpu/routing.h"

namespace qwenrt::cpu {

// Spreads a RouterOp and an ExpertsOp over the threads. An expert's rows lie side by side, so that it is an ordinary
// product: one job has the strips of all chosen gates and ups, and one those of the downs.
class ExpertsRunner {
public:
    ExpertsRunner(const DeviceShape& shape, const Kernels& kernels, ThreadPool& pool, LinearRunner& linear);

    static std::uint64_t scratch_bytes(const DeviceShape& shape);

    // `intermediate` is scratch for the shared expert.
    void run(const RouterOp& op, int rows, float* residual, float* intermediate, const RouterResults& routed);
    void run(const ExpertsOp& op, int rows, float* residual, const RouterResults& routed);

private:
    // The inputs of one stacked matrix, by slot, in the form that its type wants. Each group's are one Inputs.
    struct SlotInputs {
        const ProductKernels* form;
        std::byte* memory;
        int columns;

        [[nodiscard]] Inputs of(const Routing::Group& group) const;
    };

    [[nodiscard]] SlotInputs inputs_for(const StripMatrix& matrix, const Pages& memory) const;
    void scatter_row(int row, const float* values, const HostLinear& gate_up, const SlotInputs& inputs) const;
    void multiply_gates(const HostLinear& gate_up, const std::array<SlotInputs, 2>& inputs, const SlotInputs& next);
    void multiply_downs(const HostLinear& down, const SlotInputs& inputs);
    void gather_row(int row, float* values, const RouterResults& routed) const;

    const DeviceShape& shape_;
    const Kernels& kernels_;
    ThreadPool& pool_;
    LinearRunner& linear_;
    Routing routing_;
    Pages gate_inputs_;
    Pages up_inputs_;  // committed only if their form is not the gates'
    Pages down_inputs_;
    Pages outputs_;  // [slots, width]
};

}  // namespace qwenrt::cpu
