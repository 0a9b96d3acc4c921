#include "core/model/transformer.h"

#include <algorithm>

#include "core/model/lending.h"

namespace qwenrt {
namespace {

std::vector<Op> layer_ops(const std::vector<LayerWeights>& layers, HostCache borrowed_cache = {}) {
    using enum Buffer;
    std::vector<Op> ops;
    for (int index = 0; const LayerWeights& layer : layers) {
        ops.insert(
            ops.end(),
            {LinearOp{residual, layer.qkv.get(), qkv}, AttentionOp{index++, layer.attention.get(), borrowed_cache},
             LinearOp{heads, layer.output.get(), residual}, LinearOp{residual, layer.gate_up.get(), intermediate},
             LinearOp{intermediate, layer.down.get(), residual}});
    }
    return ops;
}

std::vector<Op> ops_of(const Stage& stage) {
    std::vector<Op> ops = layer_ops(stage.layers);
    if (!stage.head) return ops;
    // Once the cache is complete, a row matters only if it wants logits.
    const auto is_attention = [](const Op& op) { return std::holds_alternative<AttentionOp>(op); };
    ops.insert(std::find_if(ops.rbegin(), ops.rend(), is_attention).base(), KeepOutputRowsOp{});
    ops.emplace_back(LinearOp{Buffer::residual, stage.head.get(), Buffer::logits});
    return ops;
}

// What a step without outputs needs of a list.
std::span<const Op> until_outputs(std::span<const Op> ops) {
    const auto keeps = [](const Op& op) { return std::holds_alternative<KeepOutputRowsOp>(op); };
    return {ops.begin(), std::ranges::find_if(ops, keeps)};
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

Transformer::Transformer(std::span<const Stage> stages, int threads) : stages_(stages), threads_(threads) {
    for (const Stage& stage : stages) {
        executors_.push_back(stage.backend->make_executor(threads));
        ops_.push_back(ops_of(stage));
    }
    ops_.front().insert(ops_.front().begin(), EmbedOp{stages.front().embedding.get()});
    lent_ops_ = layer_ops(stages.front().lent_layers, executors_.front()->host_cache());
}

bool Transformer::forward(const Batch& batch, const std::function<bool()>& interrupted) {
    logits_ = {};
    Monitor monitor(interrupted, profiler_);
    const bool lent = lends(batch);
    if (lent && !run_lent_layers(batch, monitor)) return false;
    for (std::size_t index = lent ? 1 : 0; index < stages_.size(); ++index) {
        Executor& executor = *executors_[index];
        profiler_.start();
        executor.begin_step(batch);
        if (index > 0)
            executor.write(Buffer::residual,
                           lent && index == 1 ? residual_ : executors_[index - 1]->read(Buffer::residual));
        if (!executor.run(batch.outputs.empty() ? until_outputs(ops_[index]) : ops_[index], monitor)) return false;
        executor.wait();
        if (stages_[index].on_gpu) profiler_.lap(Activity::gpu);
    }
    return true;
}

bool Transformer::lends(const Batch& batch) const {
    const auto prompt = std::ranges::find(batch.segments, RowKind::prompt, &Segment::kind);
    return !lent_ops_.empty() && prompt != batch.segments.end() &&
           batch.rows() - prompt->first_row >= stages_.front().least_lent_rows;
}

// Decode rows stay on the CPU, or a neighbour's prompt would change their bits.
bool Transformer::run_lent_layers(const Batch& batch, StepMonitor& monitor) {
    Executor& cpu = *executors_[0];
    Executor& gpu = *executors_[1];
    const auto keep_residual = [&](Executor& executor) {
        const std::span<const float> rows = executor.read(Buffer::residual);
        residual_.insert(residual_.end(), rows.begin(), rows.end());
    };
    residual_.clear();
    profiler_.start();
    const Batch decoding = rows_of_kind(batch, RowKind::decode);
    if (decoding.rows() > 0) {
        cpu.begin_step(decoding);
        if (!cpu.run(ops_[0], monitor)) return false;
        keep_residual(cpu);
    }
    const Batch prompts = rows_of_kind(batch, RowKind::prompt);
    cpu.begin_step(prompts);
    cpu.run(std::span(ops_[0]).first(1), monitor);
    gpu.begin_step(prompts);
    gpu.write(Buffer::residual, cpu.read(Buffer::residual));
    if (!gpu.run(lent_ops_, monitor)) return false;
    keep_residual(gpu);
    profiler_.lap(Activity::gpu);
    return true;
}

std::span<const float> Transformer::logits(int output) {
    if (logits_.empty()) logits_ = executors_.back()->read(Buffer::logits);
    const std::size_t rows = stages_.back().shape.vocabulary_rows;
    return logits_.subspan(output * rows, rows);
}

Candidates Transformer::candidates(int output) {
    logits_ = {};
    return executors_.back()->candidates(output);
}

std::optional<Ceilings> Transformer::measure_ceilings() const {
    if (stages_.size() > 1) return std::nullopt;
    const Stage& stage = stages_.front();
    std::vector<const Linear*> weights;
    for (const LayerWeights& layer : stage.layers) {
        weights.insert(weights.end(), {layer.qkv.get(), layer.output.get(), layer.gate_up.get(), layer.down.get()});
    }
    weights.push_back(stage.head.get());
    return stage.backend->measure_ceilings(weights, threads_);
}

void Transformer::copy_page(Page from, Page to) {
    logits_ = {};
    for (std::size_t index = 0; index < stages_.size(); ++index) {
        if (!stages_[index].layers.empty()) executors_[index]->copy_page(from, to);
    }
}

}  // namespace qwenrt
