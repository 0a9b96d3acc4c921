// A request, as the engine's step sees it.
#pragma once

#include <chrono>
#include <span>

#include "core/engine/sequence.h"
#include "qwenrt/engine.h"

namespace qwenrt {

class Scheduler;

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

class Task : public Sequence {
public:
    // `model` must outlive the task. Checks the tokens.
    Task(const Model& model, std::vector<Token> prompt);
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;
    virtual ~Task() = default;

    // Puts its sequences before the scheduler, all or none, and takes them back.
    virtual void enter(Scheduler& scheduler);
    virtual void leave(Scheduler& scheduler) noexcept;
    [[nodiscard]] bool has_parts() const { return tokens.empty(); }

    // A query for each row of its segment that it wants to know about.
    virtual void add_outputs(Batch& batch, const Segment& segment) = 0;
    // The rest of its queries, while the step is under way.
    virtual void fill_masks() {}
    // Takes their results, which stay valid until after deliver(). Returns how many draft tokens were right.
    virtual int consume(const Segment& segment, std::span<const RowResult> results, Clock::time_point step_start) = 0;
    // Runs the caller's callbacks, which may throw anything.
    virtual void deliver() {}

    // For a call of the above: an Error is this task's own, and ends it alone.
    void attempt(const auto& work) try { work(); } catch (const Error& error) {
        finish_with(error);
    }

    // The first call of these two counts. Neither allocates.
    virtual void finish(FinishReason reason) noexcept;
    void finish_with(const Error& error) noexcept;
    [[nodiscard]] bool finished() const { return finished_; }
    virtual Result take_result() noexcept { return std::move(result_); }

    RequestId id = 0;

protected:
    // One that is never scheduled itself. Its parts are tasks with its id.
    explicit Task(const Model& model) : model_(model) {}

    void fail_on_non_finite(int position);

    const Model& model_;
    Result result_;

private:
    bool finished_ = false;
};

// An engine gives its scheduler nothing but tasks.
inline Task& task_of(Sequence* sequence) { return static_cast<Task&>(*sequence); }

}  // namespace qwenrt
