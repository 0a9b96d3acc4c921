// The engine on one thread, and the requests that other threads hand to it.
#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "qwenrt/engine.h"
#include "server/api_error.h"
#include "server/model_stamp.h"
#include "server/settings.h"
#include "server/wake.h"

namespace qwenrt::tools {

// What a request needs of the model. It does not keep the weights alive.
struct PromptEncoder {
    Tokenizer tokenizer;
    ChatTemplate chat_template;
    int context = 0;  // of one request
};

// A piece that has outlived its callback.
struct Delta {
    std::string text;
    bool is_reasoning = false;
    std::vector<ScoredToken> logprobs;
    std::optional<ToolCallPiece> tool_call;
};

struct Update {
    std::vector<Delta> deltas;
    std::optional<Result> result;
};

struct Totals {
    static constexpr std::array first_token_bounds{0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0};  // seconds

    std::array<std::uint64_t, 4> finished{};  // by FinishReason
    std::uint64_t prompt_tokens = 0;
    std::uint64_t cached_tokens = 0;
    std::uint64_t generated_tokens = 0;
    std::uint64_t preemptions = 0;
    std::uint64_t loads = 0;
    std::array<std::uint64_t, first_token_bounds.size() + 1> first_tokens{};  // by the first bound not below their time
    double first_token_seconds = 0;

    void add(const Result& result);
};

enum class ServiceState { starting, unloaded, loading, ready, stopped };

struct ServiceStatus {
    ServiceState state = ServiceState::starting;
    Plan plan;  // empty while no model is loaded
    int running = 0;
    int waiting = 0;
    int used_tokens = 0;
    Totals totals;
};

class Service {
public:
    class Generation;
    using Clock = std::chrono::steady_clock;
    // Empty is none.
    using Deadline = std::optional<Clock::time_point>;

    explicit Service(const ServerSettings& settings) : settings_(settings) {}

    // Finds the model, loads it unless that is to wait, calls `on_ready`, and then works until a stop request.
    // However it ends, the requests that remain get an error.
    void run(const std::stop_token& stop, const std::function<void()>& on_ready);
    // Never waits for a step or a load.
    [[nodiscard]] ServiceStatus status() const;

private:
    // A request, as both threads see it under the mutex.
    struct Job {
        Wake wake;
        std::optional<std::vector<Token>> prompt;  // until it is submitted
        GenerateOptions options;
        bool streams = false;
        std::optional<RequestId> id;
        Update update;
        std::optional<ApiError> error;
    };

    void work(const std::stop_token& stop);
    void work_once(const std::stop_token& stop);
    void shed_requests();
    [[nodiscard]] bool has_work() const;
    void load(const std::stop_token& stop);
    void load_for_jobs(const std::stop_token& stop);
    void unload(std::unique_lock<std::mutex>& lock);
    void submit(const std::shared_ptr<Job>& job);
    void step(const std::stop_token& stop);
    void cancel(const Job& job) noexcept;
    void end(const std::shared_ptr<Job>& job, std::optional<ApiError> error = {});
    void end_all(ServiceState state, const ApiError& error);

    const ServerSettings& settings_;
    std::filesystem::path path_;
    ModelStamp stamp_;                                          // as of the start or the last load
    const ApiError out_of_memory_ = ApiError::out_of_memory();  // made while there is some
    mutable std::mutex mutex_;
    std::condition_variable_any changed_;
    std::optional<Engine> engine_;  // replaced under the mutex, and stepped outside it
    std::optional<PromptEncoder> text_;
    std::vector<std::shared_ptr<Job>> jobs_;  // those not yet ended, oldest first
    Clock::time_point last_used_;
    ServiceStatus status_;
};

// A request's place in the queue, from its own thread. Destroying it cancels what is left of the work.
// Each call throws ApiError if the request fails, and at once if the client closes `socket`.
class Service::Generation {
public:
    Generation(Service& service, int socket);
    Generation(const Generation&) = delete;
    Generation& operator=(const Generation&) = delete;
    ~Generation();

    // Nothing if the deadline comes first.
    std::optional<PromptEncoder> await_model(Deadline deadline);
    void start(std::vector<Token> prompt, GenerateOptions options, bool streams);
    // Waits for more text, if the request streams, or for the result. The update is empty if the deadline comes first.
    Update await_update(Deadline deadline);

private:
    std::unique_lock<std::mutex> await(const std::function<bool()>& is_ready, Deadline deadline);

    Service& service_;
    int socket_;
    std::shared_ptr<Job> job_ = std::make_shared<Job>();
};

}  // namespace qwenrt::tools
