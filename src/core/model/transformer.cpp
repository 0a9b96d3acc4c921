#include "core/model/transformer.h"

#include <algorithm>

namespace qwenrt {
namespace {

// A step without outputs ends once the cache is written, and one that wants no logits ends before the head.
std::span<const Op> needed_ops(std::span<const Op> ops, const Batch& batch) {
    const auto is_needless = [&](const Op& op) {
        if (std::holds_alternative<KeepOutputRowsOp>(op)) return batch.outputs.empty();
        const auto* linear = std::get_if<LinearOp>(&op);
        return linear != nullptr && linear->out == Buffer::logits &&
               std::ranges::none_of(batch.outputs, &RowQuery::needs_head, &Output::query);
    };
    return {ops.begin(), std::ranges::find_if(ops, is_needless)};
}

class Monitor final : public StepMonitor {
public:
    Monitor(const std::function<bool()>& interrupted, Profiler& profiler)
        : interrupted_(interrupted), profiler_(profiler) {}

    bool stop_requested() override { return interrupted_(); }
    void finished(const Op& op) override { profiler_.lap(activity_of(op)); }

private:
    const std::function<bool()>& interrupted_;
    Profiler& profiler_;
};

}  // namespace

Transformer::Transformer(const Network& network, int threads, Transformer* neighbour)
    : network_(network), threads_(threads) {
    for (const LoadedDevice& device : network.devices) {
        // A CPU that has any blocks has the first.
        executors_.push_back(neighbour != nullptr
                                 ? device.backend->make_executor_beside(*neighbour->executors_.front(), threads)
                                 : device.backend->make_executor(threads));
    }
    for (const Block& block : network.blocks) {
        if (stages_.empty() || stages_.back().device != block.device) stages_.push_back({block.device});
        stages_.back().ops.insert(stages_.back().ops.end(), block.ops.begin(), block.ops.end());
    }
    if (network.streamed_layers)
        streamed_stage_.emplace(*network.streamed_layers, stages_.front().ops, *executors_[0], *executors_[1]);
}

bool Transformer::forward(const Batch& batch, const std::function<bool()>& interrupted) {
    Monitor monitor(interrupted, profiler_);
    std::span<const Block> stages = stages_;
    std::optional<std::span<const float>> residual;
    profiler_.start();
    if (streamed_stage_ && streamed_stage_->pays_for(batch)) {
        residual = streamed_stage_->run(batch, monitor);
        if (!residual) return false;
        stages = stages.subspan(1);
    }
    std::vector<bool> has_begun(executors_.size());
    for (const Block& stage : stages) {
        last_device_ = stage.device;
        Executor& executor = *executors_[stage.device];
        if (!has_begun[stage.device]) executor.begin_step(batch);
        has_begun[stage.device] = true;
        if (residual) executor.write(Buffer::residual, *residual);

        const std::span<const Op> ops = needed_ops(stage.ops, batch);
        if (!executor.run(ops, monitor)) return false;
        if (ops.size() < stage.ops.size() || &stage == &stages.back()) break;
        residual = executor.read(Buffer::residual);
        if (network_.devices[stage.device].is_gpu) profiler_.lap(Activity::gpu);
    }
    if (batch.outputs.empty()) executors_[last_device_]->wait();
    return true;
}

std::span<const RowResult> Transformer::results() {
    const std::span<const RowResult> found = executors_[last_device_]->results();
    profiler_.lap(network_.devices[last_device_].is_gpu ? Activity::gpu : Activity::sampling);
    return found;
}

void Transformer::copy_page(Page from, Page to) {
    for (std::size_t index = 0; index < executors_.size(); ++index) {
        if (network_.devices[index].shape.layers > 0) executors_[index]->copy_page(from, to);
    }
}

void Transformer::copy_state(StateSlot from, StateSlot to) {
    for (std::size_t index = 0; index < executors_.size(); ++index) {
        if (network_.devices[index].shape.delta_net.layers > 0) executors_[index]->copy_state(from, to);
    }
}

std::optional<Ceilings> Transformer::measure_ceilings() const {
    if (stages_.size() > 1) return std::nullopt;
    std::vector<const Linear*> weights;
    for (const Op& op : stages_.front().ops) {
        if (const auto* linear = std::get_if<LinearOp>(&op)) weights.push_back(linear->weights);
        if (const auto* experts = std::get_if<ExpertsOp>(&op))
            weights.insert(weights.end(), {experts->routed.gate_up, experts->routed.down});
    }
    return network_.devices.front().backend->measure_ceilings(weights, threads_);
}

}  // namespace qwenrt
