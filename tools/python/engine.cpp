#include "python/engine.h"

#include <unistd.h>

#include <mutex>
#include <utility>

namespace qwenrt::python {
namespace {

std::mutex entries_mutex;
// A forked process must never destroy the engines that it inherits: it would wait for threads that it does not have.
auto& entries = *new std::list<SharedEngine::Entry>;

bool is_inherited(const SharedEngine::Entry& entry) { return entry.owner != getpid(); }

}  // namespace

SharedEngine::SharedEngine(Model model, const EngineOptions& options) {
    Entry entry{getpid(), std::make_shared<AsyncEngine>(std::move(model), options)};
    const std::scoped_lock lock(entries_mutex);
    entry_ = entries.insert(entries.end(), std::move(entry));
}

SharedEngine::~SharedEngine() {
    if (is_inherited(*entry_)) return;
    close();
    const std::scoped_lock lock(entries_mutex);
    entries.erase(entry_);
}

std::shared_ptr<AsyncEngine> SharedEngine::get() const {
    if (is_inherited(*entry_)) {
        throw Error(ErrorCode::invalid_argument,
                    "a model does not survive fork(); load it in the new process, or share it between threads");
    }
    const std::scoped_lock lock(entries_mutex);
    if (!entry_->engine) throw Error(ErrorCode::invalid_argument, "the model has been closed; load it again");
    return entry_->engine;
}

void SharedEngine::close() {
    if (is_inherited(*entry_)) return;
    std::shared_ptr<AsyncEngine> ending;  // after the lock is free again
    const std::scoped_lock lock(entries_mutex);
    ending.swap(entry_->engine);
}

void SharedEngine::close_all() {
    const std::scoped_lock lock(entries_mutex);
    for (Entry& entry : entries) {
        if (!is_inherited(entry)) entry.engine.reset();
    }
}

}  // namespace qwenrt::python
