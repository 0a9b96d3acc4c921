// What passes between the thread of an AsyncEngine and the reader of one Stream.
#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

#include "qwenrt/async_engine.h"

namespace qwenrt {

// Each has its own lock and condition, so a step wakes only the readers that it has something for.
// Ending one allocates nothing, so a lack of memory cannot leave a reader waiting.
class Channel {
public:
    explicit Channel(std::function<void()> on_ready) : on_ready_(std::move(on_ready)) {}

    // The engine's side. Whatever follows a result is dropped.
    void send(const Piece& piece) noexcept;
    void send(const PrefillProgress& progress) noexcept;
    void send(Result result) noexcept;
    // Ends the stream now, and cancels its request.
    void fail(const Error& error) noexcept;
    [[nodiscard]] std::stop_token cancellation() const noexcept { return cancellation_.get_token(); }

    // The reader's side.
    Update next(const std::stop_token& stop);
    std::optional<Update> poll();
    void cancel() noexcept { cancellation_.request_stop(); }
    // Cancels, and waits for an `on_ready` that is running on another thread. No other follows.
    void close() noexcept;

private:
    template <class Change>
    void publish(const Change& change);

    std::function<void()> on_ready_;
    std::stop_source cancellation_;
    std::recursive_mutex mutex_;  // `on_ready_` runs under it, and may use the stream
    std::condition_variable_any changed_;
    Update unread_;
    bool ended_ = false;
};

}  // namespace qwenrt
