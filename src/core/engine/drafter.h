// Speculative decoding: which of a step's requests get draft tokens, from which source, and how many.
#pragma once

#include <memory>
#include <span>

#include "core/engine/cached_transformer.h"
#include "core/engine/draft_cost.h"
#include "core/engine/draft_source.h"
#include "core/engine/draft_yield.h"
#include "core/engine/scheduler.h"

namespace qwenrt {

class Drafter {
public:
    // A step computes up to `backlog_rows` of what a draft model has yet to read.
    Drafter(const Model::Impl& model, CachedTransformer& target, int threads, int backlog_rows);

    // Before the scheduler's next step.
    void prepare(const Scheduler& scheduler);
    // Sets the draft of each chunk's task. `requests` counts the waiting ones too.
    void propose(std::span<const Scheduler::Chunk> chunks, int requests, const Interrupted& interrupted);
    // As DraftSource's.
    void follow_step(std::span<const Scheduler::Chunk> chunks, const Batch& batch);
    // After the step, which took `seconds` without its drafting.
    void record(const Batch& batch, double seconds);
    void clear_cache(const Scheduler& scheduler) noexcept;

private:
    // One request's, in one step.
    struct Draft {
        Generation* request;
        int most;  // tokens
        DraftSource* source;
        bool is_trial = false;  // its first token is made even if that does not pay
        bool is_open = true;
        DraftYield yield = {};
    };

    // Every request waits for every drafted row and for every pass.
    struct Prices {
        int requests;
        double row;
        double pass;
    };

    void choose_source(Draft& draft, const Prices& prices) const;
    void catch_up(std::span<Draft> drafts, const Interrupted& interrupted);
    bool extend(DraftSource& source, std::span<Draft> drafts, const Prices& prices, const Interrupted& interrupted);

    PageTable& pages_;
    int max_outputs_;
    int backlog_rows_;
    bool uses_gpu_;
    DraftCost cost_;
    std::unique_ptr<DraftSource> ngrams_;
    std::unique_ptr<DraftSource> network_;  // null without one
};

}  // namespace qwenrt
