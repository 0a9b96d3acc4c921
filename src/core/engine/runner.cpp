#include "core/engine/runner.h"

#include <algorithm>
#include <utility>

namespace qwenrt {
namespace {

Scheduler::Limits step_limits(const Model& model, const EngineOptions& options) {
    const DeviceShape& shape = model.impl().network.head_shape();
    const int planned = model.plan().parallel;
    return {.rows = shape.max_rows,
            .sequences = options.parallel > 0 ? std::min(options.parallel, planned) : planned,
            .prefill_chunk = options.prefill_chunk,
            .outputs = shape.max_outputs};
}

int threads_of(const Model& model, const EngineOptions& options) {
    return options.threads > 0 ? options.threads : model.impl().threads;
}

}  // namespace

Runner::Runner(Model model, const EngineOptions& options)
    : model_(std::move(model)),
      target_(model_.impl().network, threads_of(model_, options)),
      scheduler_(target_.cache, step_limits(model_, options)),
      drafter_(model_.impl(), target_, threads_of(model_, options),
               options.prefill_chunk > 0 ? options.prefill_chunk : model_.plan().batch),
      requests_(scheduler_) {}

void Runner::step(const std::stop_token& stop) {
    requests_.end_cancelled();
    try {
        if (!requests_.callback_threw() && !stop.stop_requested()) advance(stop);
    } catch (const std::exception&) {
        if (scheduler_.running().empty()) throw;
        const Error error = current_error(run_engine);
        for (Sequence* sequence : scheduler_.running()) task_of(sequence).finish_with(error);
    }
    requests_.deliver_running();
    requests_.end_cancelled();
    requests_.pass_on_thrown();
}

// An interrupted batch commits nothing, so it can simply run again.
void Runner::advance(const std::stop_token& stop) {
    const Clock::time_point start = Clock::now();
    drafter_.prepare(scheduler_);
    const std::vector<Scheduler::Chunk> chunks = scheduler_.next_step();
    if (chunks.empty()) return;
    const Interrupted interrupted = [&] { return stop.stop_requested() || requests_.all_cancelled(chunks); };
    drafter_.propose(chunks, requests_.unfinished(), interrupted);
    const Clock::time_point drafted = Clock::now();
    build_batch(chunks);
    // A torn state would cost the whole answer so far, and decoding is soon done.
    const bool must_finish = chunks.back().sequence->state && chunks.back().sequence->kind() == RowKind::decode;
    if (!target_.transformer.forward(batch_, [&] { return !must_finish && interrupted(); })) return;
    for (const Scheduler::Chunk& chunk : chunks)
        task_of(chunk.sequence).attempt([&] { task_of(chunk.sequence).fill_masks(); });
    drafter_.follow_step(chunks, batch_);
    consume(chunks, start);
    drafter_.record(batch_, seconds_since(drafted));
}

void Runner::build_batch(Chunks chunks) {
    batch_.clear();
    for (const auto& [sequence, rows] : chunks) {
        add_segment(batch_, *sequence, rows);
        task_of(sequence).add_outputs(batch_, batch_.segments.back());
    }
}

void Runner::consume(Chunks chunks, Clock::time_point start) {
    const std::span<const RowResult> results = target_.transformer.results();
    const auto first_result = [&](int row) {
        return results.begin() +
               (std::ranges::lower_bound(batch_.outputs, row, {}, &Output::row) - batch_.outputs.begin());
    };
    for (std::size_t index = 0; index < chunks.size(); ++index) {
        const Segment& segment = batch_.segments[index];
        Task& task = task_of(chunks[index].sequence);
        const std::span own(first_result(segment.first_row), first_result(segment.first_row + segment.rows));
        int right_draft_tokens = 0;
        task.attempt([&] { right_draft_tokens = task.consume(segment, own, start); });
        scheduler_.commit(chunks[index], right_draft_tokens);
    }
    target_.transformer.profiler().lap(Activity::sampling);
}

Result Runner::run_to_end(std::unique_ptr<Task> task, const std::stop_token& stop) {
    const RequestId id = requests_.add(std::move(task));
    try {
        while (true) {
            if (stop.stop_requested()) requests_.cancel(id);
            step(stop);
            if (std::optional<Result> result = requests_.take_result(id)) return std::move(*result);
        }
    } catch (...) {
        requests_.forget(id);
        throw;
    }
}

EngineStatus Runner::status() const {
    const int running = requests_.running();
    return {running, requests_.unfinished() - running, target_.cache.pages.in_use() * page_tokens,
            scheduler_.preemptions()};
}

}  // namespace qwenrt
