#include "core/model/transformer.h"

#include <algorithm>

namespace qwenrt {
namespace {

std::vector<Op> ops_of(const Stage& stage) {
    using enum Buffer;
    std::vector<Op> ops;
    for (int index = 0; const LayerWeights& layer : stage.layers) {
        ops.insert(ops.end(), {LinearOp{residual, layer.qkv.get(), qkv}, AttentionOp{index++, layer.attention.get()},
                               LinearOp{heads, layer.output.get(), residual},
                               LinearOp{residual, layer.gate_up.get(), intermediate},
                               LinearOp{intermediate, layer.down.get(), residual}});
    }
    if (!stage.head) return ops;
    // Once the cache is complete, a row matters only if it wants logits.
    const auto is_attention = [](const Op& op) { return std::holds_alternative<AttentionOp>(op); };
    ops.insert(std::find_if(ops.rbegin(), ops.rend(), is_attention).base(), KeepOutputRowsOp{});
    ops.emplace_back(LinearOp{residual, stage.head.get(), logits});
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
}

bool Transformer::forward(const Batch& batch, const std::function<bool()>& interrupted) {
    logits_ = {};
    Monitor monitor(interrupted, profiler_);
    for (std::size_t index = 0; index < stages_.size(); ++index) {
        Executor& executor = *executors_[index];
        profiler_.start();
        executor.begin_step(batch);
        if (index > 0) executor.write(Buffer::residual, executors_[index - 1]->read(Buffer::residual));
        if (!executor.run(batch.outputs.empty() ? until_outputs(ops_[index]) : ops_[index], monitor)) return false;
        executor.wait();
        if (stages_[index].on_gpu) profiler_.lap(Activity::gpu);
    }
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
