#include "cuda/delta_net.h"

namespace qwenrt::cuda {

DeviceDeltaNet::DeviceDeltaNet(const DeltaNetSource& source, std::uint64_t new_id, const Stream& stream)
    : id(new_id),
      convolution(device_copy(source.convolution, "a convolution", stream)),
      decay_rate(device_copy(source.decay_rate, "DeltaNet's decay", stream)),
      decay_bias(device_copy(source.decay_bias, "DeltaNet's decay", stream)),
      norm(device_copy(source.norm, "a norm", stream)),
      norm_epsilon(source.norm_epsilon) {}

RecurrentStates::RecurrentStates(const DeviceShape& shape, const ScratchSizes& sizes, const Queue& queue,
                                 const Stream& stream, const Step& step, std::byte* work)
    : shape_(shape.delta_net),
      queue_(queue),
      stream_(stream),
      step_(step),
      prepared_(reinterpret_cast<float*>(work)),
      states_(shape.state_bytes(), "the recurrent states"),
      borrowed_(sizes.borrowed_states, "the CPU's recurrent states"),
      arrivals_(device_copy(std::vector<std::byte>(sizes.state_arrivals), "DeltaNet's counters", stream)) {}

DeltaNet RecurrentStates::over(const DeltaNetOp& op, const float* in, float* heads) const {
    const bool borrows = op.borrowed_states.slots != nullptr;
    const auto& weights = static_cast<const DeviceDeltaNet&>(*op.weights);
    return {.shape = shape_,
            .entries = step_.tables().states,
            .in = in,
            .out = heads,
            .states = borrows ? borrowed_.data<float>() : states_.data<float>() + op.layer * shape_.layer_floats(),
            .slot_floats = shape_.layer_floats() * (borrows ? 1 : shape_.layers),
            .arrivals = arrivals_.data<unsigned>(),
            .convolution = weights.convolution.data<float>(),
            .decay_rate = weights.decay_rate.data<float>(),
            .decay_bias = weights.decay_bias.data<float>(),
            .norm = weights.norm.data<float>(),
            .norm_epsilon = weights.norm_epsilon};
}

void RecurrentStates::run_decode_rows(const DeltaNet& net, int rows) const {
    if (rows > 0) launch_delta_decode(queue_, net, rows);
}

void RecurrentStates::run_prompt_rows(const DeltaNet& net, const DeltaNetOp& op, RowCounts rows) const {
    const std::span<const StateEntry> prompts = step_.state_entries().subspan(rows.decode);
    if (prompts.empty()) return;
    const std::span visitors = prompts.first(op.borrowed_states.slots != nullptr ? prompts.size() : 0);
    const auto at_home = [&](const StateEntry& entry) {
        return std::span(op.borrowed_states.at(entry.use.slot, op.layer, shape_), shape_.layer_floats());
    };
    for (const StateEntry& entry : visitors) {
        if (entry.first_position > 0)
            stream_.upload<float>(net.states + entry.use.slot * net.slot_floats, at_home(entry));
    }
    launch_delta_prompts(
        queue_, {net, rows.decode, static_cast<int>(prompts.size()), prompts.back().prepared_end(), prepared_});
    for (const StateEntry& entry : visitors)
        stream_.download(at_home(entry), net.states + entry.use.slot * net.slot_floats);
    if (!visitors.empty()) stream_.wait();
}

void RecurrentStates::copy_state(StateSlot from, StateSlot to) const {
    const std::size_t bytes = shape_.slot_bytes();
    stream_.copy(states_.data() + to * bytes, states_.data() + from * bytes, from == to ? 0 : bytes,
                 cudaMemcpyDeviceToDevice);
}

}  // namespace qwenrt::cuda
