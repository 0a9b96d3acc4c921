// Where draft tokens come from: a request's earlier text, a smaller model, or the model's own MTP block.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "core/engine/generation.h"
#include "core/engine/scheduler.h"

namespace qwenrt {

using Interrupted = std::function<bool()>;

// A source makes drafts token by token, for several requests in one pass. What it says changes no text.
class DraftSource {
public:
    virtual ~DraftSource() = default;

    // What it expects of a draft's token `index`, before it is made. 0 if it can make none.
    [[nodiscard]] virtual double chance(const Generation& request, int index) const = 0;
    // The rows that it must compute before it can draft for the request.
    [[nodiscard]] virtual int backlog(const Generation& /*request*/) const { return 0; }
    // Works off up to `most_rows` of them, and returns how many.
    virtual int catch_up(Generation& /*request*/, int /*most_rows*/, const Interrupted& /*interrupted*/) { return 0; }
    // For each request, the token after its draft so far, all of which this source has made in this step.
    virtual std::vector<std::optional<DraftToken>> extend(std::span<Generation* const> requests,
                                                          const Interrupted& interrupted) = 0;

    // Before the scheduler's next step. `is_steady` is as Scheduler's.
    virtual void prepare(std::span<Sequence* const> /*running*/, bool /*is_steady*/) {}
    // After the model's forward pass, before its results are consumed.
    virtual void follow_step(std::span<const Scheduler::Chunk> /*chunks*/, const Batch& /*batch*/) {}
    virtual void clear_cache(std::span<Sequence* const> /*running*/) noexcept {}
};

}  // namespace qwenrt
