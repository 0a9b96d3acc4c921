// How Python follows native work. No native thread ever calls Python: it leaves its news here, and Python does the
// waiting, so Ctrl-C and the interpreter's exit need no help.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "qwenrt/async_engine.h"

namespace qwenrt::python {

// The progress and the log of one slow call, and the way to stop it. Thread-safe.
class Monitor {
public:
    using Position = std::tuple<std::string, std::uint64_t, std::uint64_t>;  // as Progress
    using Line = std::pair<LogLevel, std::string>;

    template <class Options>
    Options watching(Options options) {
        options.on_progress = [this](const Progress& progress) { report(progress); };
        options.on_log = [this](LogLevel level, std::string_view line) { log(level, line); };
        options.stop = token();
        return options;
    }

    [[nodiscard]] std::stop_token token() const { return stop_.get_token(); }
    void stop() { stop_.request_stop(); }
    std::optional<Position> take_progress();
    std::vector<Line> take_log();

private:
    void report(const Progress& progress);
    void log(LogLevel level, std::string_view line);

    std::stop_source stop_;
    std::mutex mutex_;
    std::optional<Position> position_;
    std::vector<Line> lines_;
};

// A file descriptor that is readable while any number of requests have updates. Thread-safe.
class ReadyQueue {
public:
    ReadyQueue();
    ReadyQueue(const ReadyQueue&) = delete;
    ReadyQueue& operator=(const ReadyQueue&) = delete;
    ~ReadyQueue();

    [[nodiscard]] int fileno() const { return descriptor_; }
    void push(std::uintptr_t request);
    std::vector<std::uintptr_t> take();

private:
    int descriptor_;
    std::mutex mutex_;
    std::vector<std::uintptr_t> requests_;
};

// A Stream that reports to whichever queue its reader last named. Destroying it cancels the request.
class Request {
public:
    // `start` submits the request, with the options that it is given.
    Request(bool result_only, const std::function<Stream(StreamOptions)>& start)
        : stream_(start({.result_only = result_only, .on_ready = [this] { announce(); }})) {}

    [[nodiscard]] std::uintptr_t id() const { return reinterpret_cast<std::uintptr_t>(this); }
    // If there is no update, `queue` gets id() as soon as there is one.
    std::optional<Update> poll(const std::shared_ptr<ReadyQueue>& queue);
    void cancel() { stream_.cancel(); }

private:
    void announce();

    std::mutex mutex_;
    std::weak_ptr<ReadyQueue> queue_;
    Stream stream_;  // last: it may call announce() as soon as it exists, and until it is gone
};

}  // namespace qwenrt::python
