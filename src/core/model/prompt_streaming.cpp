#include "core/model/prompt_streaming.h"

#include <algorithm>
#include <cmath>

#include "core/backend/host_weights.h"

namespace qwenrt {
namespace {

// Without outputs.
Batch rows_of_kind(const Batch& batch, RowKind kind) {
    Batch part;
    for (Segment segment : batch.segments) {
        if (segment.kind != kind) continue;
        const auto first = batch.tokens.begin() + segment.first_row;
        segment.first_row = part.rows();
        part.segments.push_back(segment);
        part.tokens.insert(part.tokens.end(), first, first + segment.rows);
    }
    return part;
}

}  // namespace

int least_streamed_rows(TensorType type, int threads, std::optional<double> bus_bytes_per_s) {
    constexpr double usual_bus = 16e9;  // a laptop's: eight lanes of PCI Express 4
    constexpr double bus_efficiency = 0.7;
    // Fewer take the CPU little longer than reading the weights, which no bus beats.
    constexpr int fewest = 16;
    const TypeTraits& layout = traits(type);
    const double weights_per_s = threads * (layout.quantized() ? 100e9 : 40e9);
    const double carried_per_s =
        bus_bytes_per_s.value_or(usual_bus) * bus_efficiency * layout.block / layout.block_bytes;
    return std::max(fewest, static_cast<int>(std::ceil(weights_per_s / carried_per_s)));
}

StreamedLayers stream_layers(const Network& network, int least_rows) {
    Backend& gpu = *network.devices[1].backend;
    StreamedLayers layers{.least_rows = least_rows};
    auto& [linears, attentions, delta_nets] = layers.weights;
    for (auto block = network.blocks.begin() + 1; block->device == 0; ++block) {
        for (Op op : block->ops) {
            if (auto* linear = std::get_if<LinearOp>(&op)) {
                linear->weights =
                    linears.emplace_back(gpu.borrow(static_cast<const HostLinear&>(*linear->weights))).get();
            } else if (auto* attention = std::get_if<AttentionOp>(&op)) {
                const AttentionSource& source = static_cast<const HostAttention&>(*attention->weights).source;
                attention->weights = attentions.emplace_back(gpu.load_attention(source)).get();
            } else if (auto* net = std::get_if<DeltaNetOp>(&op)) {
                const DeltaNetSource& source = static_cast<const HostDeltaNet&>(*net->weights).source;
                net->weights = delta_nets.emplace_back(gpu.load_delta_net(source)).get();
            }
            layers.ops.push_back(op);
        }
    }
    return layers;
}

StreamedStage::StreamedStage(const StreamedLayers& layers, std::span<const Op> own_ops, Executor& cpu, Executor& gpu)
    : own_ops_(own_ops), streamed_ops_(layers.ops), least_rows_(layers.least_rows), cpu_(cpu), gpu_(gpu) {
    for (Op& op : streamed_ops_) {
        if (auto* attention = std::get_if<AttentionOp>(&op)) attention->borrowed_cache = cpu.host_cache();
        if (auto* net = std::get_if<DeltaNetOp>(&op)) net->borrowed_states = cpu.host_states();
    }
}

bool StreamedStage::pays_for(const Batch& batch) const {
    const auto prompt = std::ranges::find(batch.segments, RowKind::prompt, &Segment::kind);
    return prompt != batch.segments.end() && batch.rows() - prompt->first_row >= least_rows_;
}

// Decode rows stay on the CPU, or a neighbour's prompt would change their bits.
std::optional<std::span<const float>> StreamedStage::run(const Batch& batch, StepMonitor& monitor) {
    residual_.clear();
    const Batch decoding = rows_of_kind(batch, RowKind::decode);
    if (decoding.rows() > 0) {
        cpu_.begin_step(decoding);
        if (!run_and_keep(cpu_, own_ops_, monitor)) return std::nullopt;
    }
    const Batch prompts = rows_of_kind(batch, RowKind::prompt);
    cpu_.begin_step(prompts);
    cpu_.run(own_ops_.first(1), monitor);
    gpu_.begin_step(prompts);
    gpu_.write(Buffer::residual, cpu_.read(Buffer::residual));
    if (!run_and_keep(gpu_, streamed_ops_, monitor)) return std::nullopt;
    return residual_;
}

bool StreamedStage::run_and_keep(Executor& executor, std::span<const Op> ops, StepMonitor& monitor) {
    if (!executor.run(ops, monitor)) return false;
    const std::span<const float> rows = executor.read(Buffer::residual);
    residual_.insert(residual_.end(), rows.begin(), rows.end());
    return true;
}

}  // namespace qwenrt
