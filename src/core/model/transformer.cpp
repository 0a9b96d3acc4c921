#include "core/model/transformer.h"

#include <algorithm>

namespace qwenrt {
namespace {

// What is left of `batch` after keep_output_rows().
Batch only_output_rows(const Batch& batch) {
    Batch kept;
    for (const Output& output : batch.outputs) {
        const Segment& segment = *std::ranges::find_if(batch.segments, [&](const Segment& candidate) {
            return output.row < candidate.first_row + candidate.rows;
        });
        const int position = segment.first_position + output.row - segment.first_row;
        kept.segments.push_back({segment.kind, kept.rows(), 1, position, segment.pages});
        kept.outputs.push_back({kept.rows(), output.query});
        kept.tokens.push_back(batch.tokens[output.row]);
    }
    return kept;
}

}  // namespace

Transformer::Transformer(std::span<const Stage> stages, int threads) : stages_(stages), threads_(threads) {
    for (const Stage& stage : stages) {
        if (!stage.layers.empty()) last_layers_stage_ = executors_.size();
        executors_.push_back(stage.backend->make_executor(threads));
    }
}

void Transformer::run_layer(Executor& executor, const LayerWeights& layer, int index, const Batch& batch,
                            bool is_last) {
    executor.linear(Buffer::residual, *layer.qkv, Buffer::qkv);
    profiler_.lap(Activity::qkv);
    executor.attention(index, *layer.attention);
    profiler_.lap(Activity::attention);
    if (is_last) {
        // The cache is complete, so from here on a row matters only if it wants logits.
        if (batch.outputs.empty()) return;
        executor.keep_output_rows();
    }
    executor.linear(Buffer::heads, *layer.output, Buffer::residual);
    profiler_.lap(Activity::output);
    executor.linear(Buffer::residual, *layer.gate_up, Buffer::intermediate);
    profiler_.lap(Activity::gate_up);
    executor.linear(Buffer::intermediate, *layer.down, Buffer::residual);
    profiler_.lap(Activity::down);
}

bool Transformer::run_layers(std::size_t stage, const Batch& batch, const std::function<bool()>& interrupted) {
    const std::vector<LayerWeights>& layers = stages_[stage].layers;
    const int count = static_cast<int>(layers.size());
    for (int index = 0; index < count; ++index) {
        if (interrupted()) return false;
        run_layer(*executors_[stage], layers[index], index, batch, stage == last_layers_stage_ && index == count - 1);
    }
    return true;
}

bool Transformer::forward(const Batch& batch, const std::function<bool()>& interrupted) {
    logits_ = {};
    for (std::size_t index = 0; index < stages_.size(); ++index) {
        const Stage& stage = stages_[index];
        Executor& executor = *executors_[index];
        const bool only_head = index > last_layers_stage_;
        if (only_head && batch.outputs.empty()) break;
        if (only_head) output_rows_ = only_output_rows(batch);

        profiler_.start(stage.on_gpu);
        executor.begin_step(only_head ? output_rows_ : batch);
        if (index == 0) {
            executor.embed(*stage.embedding);
        } else {
            executor.write(Buffer::residual, executors_[index - 1]->read(Buffer::residual));
        }
        profiler_.lap(Activity::embedding);
        const bool completed = run_layers(index, batch, interrupted);
        if (completed && stage.head && !batch.outputs.empty()) {
            executor.linear(Buffer::residual, *stage.head, Buffer::logits);
        }
        executor.end_step();
        profiler_.lap(Activity::head);
        if (!completed) return false;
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
