#include "core/engine/request_table.h"

#include <algorithm>
#include <utility>

#include "core/base/boundary.h"

namespace qwenrt {

RequestId RequestTable::add(std::unique_ptr<Task> task) {
    const RequestId id = task->id = last_id_ + 1;
    // It joins the others only once nothing more can fail.
    Tasks fresh;
    fresh.emplace(id, std::move(task)).first->second->enter(scheduler_);
    tasks_.merge(fresh);
    return last_id_ = id;
}

void RequestTable::forget(RequestId id) noexcept {
    ended_.erase(id);
    if (const auto entry = tasks_.extract(id)) entry.mapped()->leave(scheduler_);
}

std::optional<Result> RequestTable::take_result(RequestId id) {
    const auto entry = ended_.extract(id);
    return entry ? std::optional(entry.mapped()->take_result()) : std::nullopt;
}

std::vector<Finished> RequestTable::take_results() {
    std::vector<Finished> results;
    results.reserve(ended_.size());
    for (auto& [id, task] : ended_) results.push_back({id, task->take_result()});
    ended_.clear();
    return results;
}

void RequestTable::cancel(RequestId id) {
    const std::scoped_lock lock(cancelled_mutex_);
    if (id <= last_id_) cancelled_.push_back(id);
}

bool RequestTable::all_cancelled(std::span<const Scheduler::Chunk> chunks) {
    const std::scoped_lock lock(cancelled_mutex_);
    return std::ranges::all_of(chunks, [&](const Scheduler::Chunk& chunk) {
        return std::ranges::find(cancelled_, task_of(chunk.sequence).id) != cancelled_.end();
    });
}

void RequestTable::end_cancelled() {
    std::unique_lock lock(cancelled_mutex_);
    const std::vector<RequestId> ids = std::exchange(cancelled_, {});
    lock.unlock();  // a callback may cancel
    for (const RequestId id : ids) {
        const auto entry = tasks_.find(id);
        if (entry == tasks_.end()) continue;
        entry->second->finish(FinishReason::cancelled);
        deliver(*entry->second);
    }
}

void RequestTable::deliver_running() {
    const std::vector<Sequence*>& running = scheduler_.running();
    for (std::size_t index = 0; index < running.size();) {
        if (!deliver(task_of(running[index]))) ++index;
    }
    // Afterwards, since one that ends takes all its parts out of the list above.
    for (auto entry = tasks_.begin(); entry != tasks_.end();) {
        if (Task& task = *(entry++)->second; task.has_parts()) deliver(task);
    }
}

int RequestTable::running() const {
    const std::vector<Sequence*>& running = scheduler_.running();
    const auto id_of = [](Sequence* sequence) { return task_of(sequence).id; };
    return static_cast<int>(std::ranges::count_if(running, [&](Sequence* sequence) {
        return !sequence->is_part || *std::ranges::find(running, id_of(sequence), id_of) == sequence;
    }));
}

void RequestTable::pass_on_thrown() {
    if (thrown_) throw CallbackException{std::exchange(thrown_, nullptr)};
}

// True if the task was retired.
bool RequestTable::deliver(Task& task) {
    try {
        task.deliver();
    } catch (...) {
        if (!thrown_) thrown_ = std::current_exception();
        task.finish(FinishReason::cancelled);
    }
    if (!task.finished()) return false;
    task.leave(scheduler_);
    if (!task.is_part) ended_.insert(tasks_.extract(task.id));
    return true;
}

}  // namespace qwenrt
