#include "core/model/transformer.h"

#include <algorithm>

#include "core/model/prompt_streaming.h"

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

std::vector<Block> join_stages(std::span<const Block> blocks) {
    std::vector<Block> stages;
    for (const Block& block : blocks) {
        if (stages.empty() || stages.back().device != block.device) stages.push_back({block.device});
        stages.back().ops.insert(stages.back().ops.end(), block.ops.begin(), block.ops.end());
    }
    return stages;
}

Transformer::Transformer(const Network& network, int threads, Transformer* neighbour)
    : network_(network), threads_(threads), stages_(join_stages(network.blocks)) {
    for (const LoadedDevice& device : network.devices) {
        // A CPU that has any blocks has the first.
        executors_.push_back(neighbour != nullptr
                                 ? device.backend->make_executor_beside(*neighbour->executors_.front(), threads)
                                 : device.backend->make_executor(threads));
    }
    if (!network.streamed) return;
    std::vector<Block> blocks = network.streamed->blocks;
    for (Block& block : blocks) lend_memory(*executors_.front(), block);
    streamed_stages_ = join_stages(blocks);
    replaced_stages_ = join_stages(std::span(network.blocks).first(blocks.size())).size();
}

bool Transformer::forward(const Batch& batch, const std::function<bool()>& interrupted) {
    Monitor monitor(interrupted, profiler_);
    profiler_.start();
    const bool streams = network_.streamed && prompt_rows(batch) >= network_.streamed->least_rows;
    const bool completed = streams ? run_streamed(batch, monitor) : run(stages_, batch, {}, monitor);
    if (completed && batch.outputs.empty()) executors_[last_device_]->wait();
    return completed;
}

// The last stage keeps its rows.
bool Transformer::run(std::span<const Block> stages, const Batch& batch, Input input, StepMonitor& monitor) {
    std::vector<bool> has_begun(executors_.size());
    for (const Block& stage : stages) {
        last_device_ = stage.device;
        Executor& executor = *executors_[stage.device];
        if (!has_begun[stage.device]) executor.begin_step(batch);
        has_begun[stage.device] = true;
        if (!input.rows.empty()) executor.write(input.buffer, input.rows);
        if (!input.routing.empty()) executor.write(Buffer::routing, input.routing);

        const std::span<const Op> ops = needed_ops(stage.ops, batch);
        // The head's block, which drops the other rows, comes after a stop to keep them.
        const bool keeps_rows = network_.mtp && &stage == &stages_.back() && std::ssize(batch.outputs) < batch.rows();
        const std::size_t first_ops = keeps_rows ? stage.ops.size() - network_.blocks.back().ops.size() : ops.size();
        if (!executor.run(ops.first(first_ops), monitor)) return false;
        if (keeps_rows) {
            const std::span<const float> rows = executor.read(Buffer::residual);
            final_residual_.assign(rows.begin(), rows.end());
            if (!executor.run(ops.subspan(first_ops), monitor)) return false;
        }
        if (ops.size() < stage.ops.size() || &stage == &stages.back()) break;
        const auto [residual, routing] = read_rows(stage);
        input = {Buffer::residual, residual, routing};
    }
    return true;
}

// Decode rows take their usual stages, or a neighbour's prompt would change their bits.
bool Transformer::run_streamed(const Batch& batch, StepMonitor& monitor) {
    const auto run_rows = [&](RowKind kind, std::span<const Block> stages) {
        const Batch part = rows_of_kind(batch, kind);
        if (part.rows() == 0) return true;
        if (!run(stages, part, {}, monitor)) return false;
        const std::span<const float> rows = read_rows(stages.back()).residual;
        joined_residual_.insert(joined_residual_.end(), rows.begin(), rows.end());
        return true;
    };
    joined_residual_.clear();
    return run_rows(RowKind::decode, std::span(stages_).first(replaced_stages_)) &&
           run_rows(RowKind::prompt, streamed_stages_) &&
           run(std::span(stages_).subspan(replaced_stages_), batch, {Buffer::residual, joined_residual_}, monitor);
}

// After the stage has run.
StageRows Transformer::read_rows(const Block& stage) {
    Executor& executor = *executors_[stage.device];
    const bool has_routed = std::holds_alternative<RouterOp>(stage.ops.back());
    const StageRows rows = has_routed ? executor.read_routed() : StageRows{executor.read(Buffer::residual)};
    if (network_.devices[stage.device].is_gpu) profiler_.lap(Activity::gpu);
    return rows;
}

std::span<const float> Transformer::final_residual(const Batch& batch) {
    if (std::ssize(batch.outputs) < batch.rows()) return final_residual_;
    return executors_[last_device_]->read(Buffer::residual);
}

std::span<const float> Transformer::run_alone(const Block& block, const Batch& batch) {
    Executor& executor = *executors_[block.device];
    executor.begin_step(batch);
    run_ops(executor, block.ops);
    return executor.read(Buffer::residual);
}

void Transformer::forward_from(std::span<const float> intermediate, std::span<const Block> stages, const Batch& batch) {
    StepMonitor unwatched;
    profiler_.start();
    run(stages, batch, {Buffer::intermediate, intermediate}, unwatched);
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
            weights.insert(weights.end(), {experts->gate_up, experts->down});
    }
    return network_.devices.front().backend->measure_ceilings(weights, threads_);
}

}  // namespace qwenrt
