#include "core/engine/channel.h"

#include <new>
#include <string>

#include "core/base/boundary.h"

namespace qwenrt {

template <class Change>
void Channel::publish(const Change& change) {
    const std::scoped_lock lock(mutex_);
    if (ended_) return;
    const bool is_announced = !unread_.empty();
    change();
    ended_ = unread_.result.has_value();
    if (is_announced) return;
    changed_.notify_all();
    try {
        if (on_ready_) on_ready_();
    } catch (...) {
        cancel();
    }
}

void Channel::send(const Piece& piece) noexcept {
    try {
        Delta delta{std::string(piece.text),
                    piece.is_reasoning,
                    {piece.logprobs.begin(), piece.logprobs.end()},
                    piece.tool_call};
        publish([&] { unread_.deltas.push_back(std::move(delta)); });
    } catch (const std::bad_alloc&) {
        fail(no_memory_left);
    }
}

void Channel::send(const PrefillProgress& progress) noexcept {
    publish([&] { unread_.prefill = progress; });
}

void Channel::send(Result result) noexcept {
    publish([&] { unread_.result = std::move(result); });
}

void Channel::fail(const Error& error) noexcept {
    send(Result{.finish_reason = FinishReason::error, .error = error});
    cancel();
}

Update Channel::next(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, stop, [&] { return ended_ || !unread_.empty(); });
    if (ended_ && unread_.empty()) {
        throw Error(ErrorCode::invalid_argument, "the stream has already given its result, and has no more updates");
    }
    return std::exchange(unread_, {});
}

std::optional<Update> Channel::poll() {
    const std::scoped_lock lock(mutex_);
    if (unread_.empty()) return std::nullopt;
    return std::exchange(unread_, {});
}

void Channel::close() noexcept {
    cancel();
    const std::scoped_lock lock(mutex_);
    ended_ = true;
}

}  // namespace qwenrt
