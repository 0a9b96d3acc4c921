// When the model is loaded and unloaded, and how many requests may want it at once.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "qwenrt/async_engine.h"
#include "server/settings.h"
#include "server/wake.h"

namespace qwenrt::tools {

enum class HostState { starting, unloaded, loading, ready, stopped };

struct HostStatus {
    HostState state = HostState::starting;
    Plan plan;            // empty while no model is loaded
    EngineStatus engine;  // every slot that does not run is waiting; preemptions are those of all loads
    std::uint64_t loads = 0;
};

class ModelHost {
public:
    // A request's slot in the queue. It has the model loaded, and keeps it so.
    class Lease {
    public:
        // `wake` is set when engine() has a new answer. Throws ApiError if there is no slot.
        Lease(ModelHost& host, const Wake& wake);
        Lease(const Lease&) = delete;
        Lease& operator=(const Lease&) = delete;
        ~Lease();

        // Null until the model is loaded. Throws if that failed, or once the server ends its requests.
        [[nodiscard]] AsyncEngine* engine() const;
        // Holds up to `wanted` slots, and at least one, and returns their number. It leaves half of --parallel, and
        // half of the free slots, to others.
        std::size_t resize(std::size_t wanted);

    private:
        friend ModelHost;
        ModelHost& host_;
        const Wake& wake_;
        std::exception_ptr error_;
        int slots_ = 1;
    };

    explicit ModelHost(const ServerSettings& settings) : settings_(settings) {}

    // Finds the model, loads it unless that is to wait, calls `on_ready`, and then works until a stop request.
    // However it ends, the leases that remain get an error.
    void run(const std::stop_token& stop, const std::function<void()>& on_ready);
    // Never waits for a step or a load.
    [[nodiscard]] HostStatus status() const;

private:
    using Clock = std::chrono::steady_clock;

    void work_once(const std::stop_token& stop);
    void load(const std::stop_token& stop);
    void load_for_leases(const std::stop_token& stop);
    void unload(std::unique_lock<std::mutex>& lock);
    void end_leases(HostState state, const std::exception_ptr& error);
    [[nodiscard]] int taken_slots() const;

    const ServerSettings& settings_;
    std::filesystem::path path_;
    ModelFlags flags_;          // with the draft model's path
    std::string stamp_;         // as of the start or the last load
    mutable std::mutex mutex_;  // for all below, and the leases' errors
    std::condition_variable_any changed_;
    std::optional<AsyncEngine> engine_;
    std::set<Lease*> leases_;
    Clock::time_point last_used_;
    HostState state_ = HostState::starting;
    std::uint64_t loads_ = 0;
    std::uint64_t earlier_preemptions_ = 0;  // of the engines that were unloaded
};

}  // namespace qwenrt::tools
