#include "cpu/experts_runner.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace qwenrt::cpu {
namespace {

const HostLinear& on_host(const Linear* weights) { return static_cast<const HostLinear&>(*weights); }

int most_slots(const DeviceShape& shape) { return shape.max_rows * shape.experts.used; }
std::size_t float_bytes(int rows, int columns) { return sizeof(float) * rows * columns; }

void add_scaled(float* __restrict sums, float weight, const float* __restrict values, int count) {
    for (int i = 0; i < count; ++i) sums[i] += weight * values[i];
}

}  // namespace

Inputs ExpertsRunner::SlotInputs::of(const Routing::Group& group) const {
    return {memory + form->slab_input_bytes * ceil_div(columns, slab_columns) * group.first_slot, group.slots, columns};
}

ExpertsRunner::ExpertsRunner(const DeviceShape& shape, const Kernels& kernels, ThreadPool& pool, LinearRunner& linear)
    : shape_(shape),
      kernels_(kernels),
      pool_(pool),
      linear_(linear),
      routing_(shape),
      gate_inputs_(form_bytes(most_slots(shape), shape.width)),
      up_inputs_(form_bytes(most_slots(shape), shape.width)),
      down_inputs_(form_bytes(most_slots(shape), shape.experts.feed_forward)),
      outputs_(float_bytes(most_slots(shape), shape.width)) {}

std::uint64_t ExpertsRunner::scratch_bytes(const DeviceShape& shape) {
    const int slots = most_slots(shape);
    return Routing::bytes(shape) + form_bytes(slots, shape.width) + form_bytes(slots, shape.experts.feed_forward) +
           float_bytes(slots, shape.width);
}

void ExpertsRunner::run(const RouterOp& op, int rows, float* residual, float* intermediate,
                        const RouterResults& routed) {
    if (rows == 0) return;
    linear_.run(residual, rows, on_host(op.router), routed.scores);
    if (op.shared.router == nullptr) return;
    linear_.run(residual, rows, on_host(op.shared.router), routed.shared_scores);
    linear_.run(residual, rows, on_host(op.shared.gate_up), intermediate, {&on_host(op.shared.down), true});
    linear_.run(intermediate, rows, on_host(op.shared.down), routed.shared_outputs);
}

void ExpertsRunner::run(const ExpertsOp& op, int rows, float* residual, const RouterResults& routed) {
    if (rows == 0) return;
    const auto row_of = [&](int row) { return residual + static_cast<std::size_t>(row) * shape_.width; };
    const std::size_t experts = shape_.experts.count;
    routing_.begin(rows);
    pool_.run(rows, [&](int row, int /*thread*/) {
        routing_.choose(row, {routed.scores + row * experts, experts}, op.normalizes);
    });
    routing_.sort();

    const HostLinear& gate_up = on_host(op.gate_up);
    const HostLinear& down = on_host(op.down);
    const SlotInputs gates = inputs_for(gate_up.parts[0], gate_inputs_);
    const SlotInputs ups = inputs_for(gate_up.parts[1], up_inputs_);
    const SlotInputs downs = inputs_for(down.parts[0], down_inputs_);
    const bool share_form = gates.form->prepare == ups.form->prepare;
    pool_.run(rows, [&](int row, int /*thread*/) {
        scatter_row(row, row_of(row), gate_up, gates);
        if (!share_form) scatter_row(row, row_of(row), gate_up, ups);
    });
    multiply_gates(gate_up, {gates, share_form ? gates : ups}, downs);
    multiply_downs(down, downs);
    pool_.run(rows, [&](int row, int /*thread*/) { gather_row(row, row_of(row), routed); });
}

ExpertsRunner::SlotInputs ExpertsRunner::inputs_for(const StripMatrix& matrix, const Pages& memory) const {
    return {&kernels_.product(matrix.shape.type), memory.as(), matrix.shape.columns};
}

// The row is normed and rounded into its first slot, and copied to the others.
void ExpertsRunner::scatter_row(int row, const float* values, const HostLinear& gate_up,
                                const SlotInputs& inputs) const {
    const std::span<const Routing::Choice> choices = routing_.choices(row);
    const std::span<const Routing::Group> groups = routing_.groups();
    const Routing::Choice& first = choices.front();
    const ProductKernels& form = *inputs.form;
    const Inputs source = inputs.of(groups[first.group]);
    form.prepare(values, gate_up.norm.data(), norm_factor(kernels_, gate_up, values), source, first.place);
    for (const Routing::Choice& other : choices.subspan(1)) {
        for (int column = 0; column < inputs.columns; column += slab_columns) {
            std::memcpy(form.input_at(inputs.of(groups[other.group]), column, other.place),
                        form.input_at(source, column, first.place), form.slab_input_bytes);
        }
    }
}

void ExpertsRunner::multiply_gates(const HostLinear& gate_up, const std::array<SlotInputs, 2>& inputs,
                                   const SlotInputs& next) {
    const std::span<const Routing::Group> groups = routing_.groups();
    const int strips = next.columns / strip_rows;
    pool_.run(static_cast<int>(groups.size()) * strips, [&](int task, int /*thread*/) {
        const Routing::Group& group = groups[task / strips];
        const int strip = task % strips;
        alignas(64) float gated[task_tokens][strip_rows];
        multiply_strip(kernels_, gate_up, group.expert * strips + strip,
                       std::array{inputs[0].of(group), inputs[1].of(group)}, 0, group.slots, gated[0], strip_rows);
        pass_on(gated[0], group.slots, *next.form, next.of(group), strip, 0);
    });
}

void ExpertsRunner::multiply_downs(const HostLinear& down, const SlotInputs& inputs) {
    const std::span<const Routing::Group> groups = routing_.groups();
    const std::size_t width = shape_.width;
    const int strips = shape_.width / strip_rows;
    pool_.run(static_cast<int>(groups.size()) * strips, [&](int task, int /*thread*/) {
        const Routing::Group& group = groups[task / strips];
        const int strip = task % strips;
        multiply_strip(kernels_, down, group.expert * strips + strip, std::array{inputs.of(group)}, 0, group.slots,
                       outputs_.as<float>() + group.first_slot * width + strip * strip_rows, width);
    });
}

// In the row's own order, so that its sum owes nothing to its neighbours or to the threads.
void ExpertsRunner::gather_row(int row, float* values, const RouterResults& routed) const {
    const std::size_t width = shape_.width;
    for (const Routing::Choice& choice : routing_.choices(row)) {
        const int slot = routing_.groups()[choice.group].first_slot + choice.place;
        add_scaled(values, choice.weight, outputs_.as<float>() + slot * width, shape_.width);
    }
    if (!shape_.experts.has_shared()) return;
    const float weight = 1 / (1 + std::exp(-routed.shared_scores[row]));
    add_scaled(values, weight, routed.shared_outputs + row * width, shape_.width);
}

}  // namespace qwenrt::cpu
