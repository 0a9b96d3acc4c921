// A Stream's updates, as the events of c.h.
#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "qwenrt/async_engine.h"
#include "qwenrt/c.h"

struct qwenrt_stream {
public:
    // `start` submits the request, with the options that it is given.
    explicit qwenrt_stream(const std::function<qwenrt::Stream(qwenrt::StreamOptions)>& start);

    // Null if there is no event yet, and `wait` is off. Throws the request's error.
    const qwenrt_event* read(bool wait);
    void set_on_ready(void (*on_ready)(void*), void* user);
    void cancel() noexcept { stream_.cancel(); }

private:
    void announce();
    [[nodiscard]] bool is_drained() const;
    qwenrt_event take_event();
    const qwenrt_result* describe_result(const qwenrt::Result& result);
    const qwenrt_logprob* keep_logprobs(const std::vector<qwenrt::ScoredToken>& tokens);

    std::mutex mutex_;  // for the next two
    void (*on_ready_)(void*) = nullptr;
    void* user_ = nullptr;

    qwenrt::Update update_;
    std::size_t deltas_read_ = 0;
    bool ended_ = false;

    // What the caller's pointers point to.
    qwenrt_event event_{};
    qwenrt_result result_{};
    std::vector<qwenrt_tool_call> tool_calls_;
    std::deque<std::vector<qwenrt_logprob>> logprobs_;
    std::vector<float> values_;

    qwenrt::Stream stream_;  // last: it may call announce() as soon as it exists, and until it is gone
};
