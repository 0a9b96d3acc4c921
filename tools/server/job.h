// One request's way through the queue and the engine, on its connection's thread.
#pragma once

#include <chrono>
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
};

// Each call throws what ApiError::from() takes if the request fails, and at once if the client leaves.
class Job {
public:
    using Clock = std::chrono::steady_clock;
    // Empty is none.
    using Deadline = std::optional<Clock::time_point>;

    Job(Service& service, http::Peer& peer)
        : metrics_(service.metrics), peer_(peer), lease_(std::in_place, service.host, wake_) {}
    // Cancels what is left of the work, and waits until the engine has let go of it.
    ~Job();

    // Null if the deadline comes first.
    const Model* await_model(Deadline deadline);
    void start(std::vector<Token> prompt, const GenerateOptions& options, bool streams);
    // Waits for more text, if the request streams, or for the result, which gives up the place in the queue.
    // The update is empty if the deadline comes first.
    Update await_update(Deadline deadline);

private:
    bool await(Deadline deadline);
    void finish(const Result& result);

    Metrics& metrics_;
    http::Peer& peer_;
    Wake wake_;
    std::optional<ModelHost::Lease> lease_;
    std::optional<Stream> stream_;  // until its result
};

}  // namespace qwenrt::tools
