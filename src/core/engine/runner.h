// An engine's requests and KV cache, and the step that advances them.
#pragma once

#include <atomic>
#include <exception>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "core/base/boundary.h"
#include "core/engine/draft_cost.h"
#include "core/engine/generation.h"
#include "core/engine/page_table.h"
#include "core/engine/scheduler.h"
#include "core/model/transformer.h"

namespace qwenrt {

inline constexpr Action run_engine{.verb = "run the engine",
                                   .memory_remedy = "lower the context (-c) or the batch size (-b)"};

// Ending a request allocates nothing, so that a lack of memory can neither lose one nor leave it half removed.
class Runner {
public:
    Runner(Model model, const EngineOptions& options);

    RequestId submit(std::vector<Token> prompt, const GenerateOptions& options, PieceCallback on_piece);
    // A request whose callback throws ends as cancelled. The others finish the step before CallbackException is thrown.
    void step(const std::stop_token& stop);
    // Thread-safe.
    void cancel(RequestId id);
    // Drops a request and its result, at whatever point it is.
    void forget(RequestId id) noexcept;
    std::optional<Result> take_result(RequestId id);
    std::vector<Finished> take_results();

    void score(std::span<const Token> tokens, int first, const LogitsCallback& on_logits, const std::stop_token& stop);
    void clear_cache() { pages_.clear(); }

    [[nodiscard]] bool idle() const { return requests_.empty() && ended_.empty(); }
    [[nodiscard]] EngineStatus status() const;
    [[nodiscard]] const Model& model() const { return model_; }
    [[nodiscard]] const Transformer& transformer() const { return transformer_; }

private:
    using Chunks = std::span<const Scheduler::Chunk>;
    using Picks = std::vector<std::optional<ScoredToken>>;  // by row; empty where the logits are not finite

    void end_cancelled();
    bool all_cancelled(Chunks chunks);
    void advance(const std::stop_token& stop);
    void build_batch(Chunks chunks);
    std::vector<Token> draft(Generation& request, int requests);
    Picks sample(Generation& request, const Segment& segment);
    void accept(Generation& request, const Picks& picks);
    void deliver_running();
    bool deliver(Generation& request);
    void score_chunk(Sequence& sequence, int first, const LogitsCallback& on_logits, const std::stop_token& stop);

    Model model_;
    DeviceShape shape_;  // the last stage's
    bool uses_gpu_;
    Transformer transformer_;
    PageTable pages_;
    Scheduler scheduler_;
    DraftCost draft_cost_;
    Batch batch_;
    std::map<RequestId, Generation> requests_;  // running or waiting
    std::map<RequestId, Generation> ended_;     // until their results are taken
    std::exception_ptr thrown_;                 // the first that a callback threw in this step
    std::atomic<RequestId> last_id_ = 0;
    std::mutex cancelled_mutex_;
    std::vector<RequestId> cancelled_;
};

}  // namespace qwenrt
