// An engine's requests, from their submission until their results are taken.
#pragma once

#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/engine/scheduler.h"
#include "core/engine/task.h"

namespace qwenrt {

// Ending a request allocates nothing, so that a lack of memory can neither lose one nor leave it half removed.
class RequestTable {
public:
    explicit RequestTable(Scheduler& scheduler) : scheduler_(scheduler) {}

    RequestId add(std::unique_ptr<Task> task);
    // Drops a request and its result, at whatever point it is.
    void forget(RequestId id) noexcept;
    std::optional<Result> take_result(RequestId id);
    std::vector<Finished> take_results();

    // These two are thread-safe.
    void cancel(RequestId id);
    bool all_cancelled(std::span<const Scheduler::Chunk> chunks);

    // These two run callbacks, and retire the requests that have finished. One whose callback throws ends as cancelled.
    void end_cancelled();
    void deliver_running();
    [[nodiscard]] bool callback_threw() const { return thrown_ != nullptr; }
    // Throws the first such exception since the last call, as a CallbackException.
    void pass_on_thrown();

    [[nodiscard]] int running() const;
    // Running or waiting.
    [[nodiscard]] int unfinished() const { return static_cast<int>(tasks_.size()); }
    [[nodiscard]] bool empty() const { return tasks_.empty() && ended_.empty(); }

private:
    using Tasks = std::map<RequestId, std::unique_ptr<Task>>;

    bool deliver(Task& task);

    Scheduler& scheduler_;
    Tasks tasks_;
    Tasks ended_;
    std::exception_ptr thrown_;
    std::atomic<RequestId> last_id_ = 0;
    std::mutex cancelled_mutex_;
    std::vector<RequestId> cancelled_;
};

}  // namespace qwenrt
