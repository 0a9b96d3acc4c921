// An engine's step: schedule, draft, forward, consume, commit, deliver.
#pragma once

#include <stop_token>

#include "core/base/boundary.h"
#include "core/engine/cached_transformer.h"
#include "core/engine/drafter.h"
#include "core/engine/request_table.h"
#include "core/engine/scheduler.h"

namespace qwenrt {

inline constexpr Action run_engine{.verb = "run the engine",
                                   .memory_remedy = "lower the context (-c) or the batch size (-b)"};

class Runner {
public:
    Runner(Model model, const EngineOptions& options);

    // If a callback throws, the other requests finish the step before CallbackException is thrown.
    void step(const std::stop_token& stop);
    // Steps until the task has ended, and returns its result. A stop request cancels it.
    Result run_to_end(std::unique_ptr<Task> task, const std::stop_token& stop);
    void clear_cache() {
        drafter_.clear_cache(scheduler_);
        target_.cache.clear();
    }

    RequestTable& requests() { return requests_; }
    [[nodiscard]] EngineStatus status() const;
    [[nodiscard]] const Model& model() const { return model_; }
    [[nodiscard]] const Transformer& transformer() const { return target_.transformer; }

private:
    using Chunks = std::span<const Scheduler::Chunk>;

    void advance(const std::stop_token& stop);
    void build_batch(Chunks chunks);
    void consume(Chunks chunks, Clock::time_point start);

    Model model_;
    CachedTransformer target_;  // as opposed to a draft model
    Scheduler scheduler_;
    Drafter drafter_;
    RequestTable requests_;
    Batch batch_;
};

}  // namespace qwenrt
