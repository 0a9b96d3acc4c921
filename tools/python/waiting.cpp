#include "python/waiting.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace qwenrt::python {

void Monitor::report(const Progress& progress) {
    const std::scoped_lock lock(mutex_);
    position_.emplace(progress.item, progress.done_bytes, progress.total_bytes);
}

void Monitor::log(LogLevel level, std::string_view line) {
    const std::scoped_lock lock(mutex_);
    lines_.emplace_back(level, line);
}

std::optional<Monitor::Position> Monitor::take_progress() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(position_, std::nullopt);
}

std::vector<Monitor::Line> Monitor::take_log() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(lines_, {});
}

ReadyQueue::ReadyQueue() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
    if (descriptor_ >= 0) return;
    throw Error(ErrorCode::io, "cannot wait for a request: " + std::generic_category().message(errno));
}

ReadyQueue::~ReadyQueue() { close(descriptor_); }

void ReadyQueue::push(std::uintptr_t request) {
    const std::scoped_lock lock(mutex_);
    requests_.push_back(request);
    eventfd_write(descriptor_, 1);
}

std::vector<std::uintptr_t> ReadyQueue::take() {
    const std::scoped_lock lock(mutex_);
    eventfd_t count = 0;
    eventfd_read(descriptor_, &count);
    return std::exchange(requests_, {});
}

std::optional<Update> Request::poll(const std::shared_ptr<ReadyQueue>& queue) {
    std::unique_lock lock(mutex_);
    queue_ = queue;
    lock.unlock();  // announce() runs under the stream's own lock
    return stream_.poll();
}

void Request::announce() {
    const std::scoped_lock lock(mutex_);
    if (const std::shared_ptr queue = queue_.lock()) queue->push(id());
}

}  // namespace qwenrt::python
