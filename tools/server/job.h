// One request's way through the queue and the engine, on its connection's thread.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "server/http.h"
#include "server/model_host.h"
#include "server/monitoring.h"

namespace qwenrt::tools {

// What all requests share.
struct Service {
    const ServerSettings& settings;
    ModelHost host{settings};
    Metrics metrics = {};
    std::once_flag tools_left_out = {};
};

// Answer number `prompt * choices + choice` is that choice for that prompt. Only a first choice scores its prompt.
struct Work {
    std::vector<std::vector<Token>> prompts;
    std::size_t choices = 1;
    GenerateOptions options;
    bool streams = false;
    bool reports_prefill = false;  // whether a stream's updates have it

    [[nodiscard]] std::size_t answers() const { return prompts.size() * choices; }
};

// Each call throws what ApiError::from() takes if the request fails, and at once if the client leaves.
class Job {
public:
    using Clock = std::chrono::steady_clock;
    // Empty is none.
    using Deadline = std::optional<Clock::time_point>;
    using Submit = std::function<Stream(AsyncEngine&, StreamOptions)>;
    struct AnswerUpdate {
        std::size_t index;  // of the answer
        Update update;
    };

    Job(Service& service, http::Peer& peer)
        : metrics_(service.metrics), peer_(peer), lease_(std::in_place, service.host, wake_) {}
    // Cancels what is left of the work, and waits until the engine has let go of it.
    ~Job();

    // Null if the deadline comes first.
    const Model* await_model(Deadline deadline);
    // For work on another thread, which calls wake() once `is_ready`. False if the deadline comes first.
    bool await_until(const std::function<bool()>& is_ready, Deadline deadline);
    void wake() const { wake_.set(); }
    // Since they are submitted one by one. A refusal says which of several it is.
    void check_prompts(const Work& work) const;
    void start(Work work);
    // For other work than generation: one stream, whose result is the only update.
    void start_single(const Submit& submit);
    // Waits for more text or progress, if the request streams, or for a result. Empty if the deadline comes first.
    std::vector<AnswerUpdate> await_updates(Deadline deadline);
    // Whether every result has been returned. The slots in the queue are then given up.
    [[nodiscard]] bool is_done() const { return !lease_; }

private:
    bool await(Deadline deadline);
    void submit_more();
    void finish(std::size_t index, const Result& result);

    Metrics& metrics_;
    http::Peer& peer_;
    Wake wake_;
    std::optional<ModelHost::Lease> lease_;
    Work work_;
    bool scores_prompts_ = false;
    std::size_t submitted_ = 0;
    std::size_t slots_ = 0;
    std::map<std::size_t, Stream> streams_;  // by answer, each until its result
};

}  // namespace qwenrt::tools
