// An AsyncEngine that survives what Python programs do: closing it while it is used, forking, and exiting.
#pragma once

#include <sys/types.h>

#include <list>
#include <memory>

#include "qwenrt/async_engine.h"

namespace qwenrt::python {

// Thread-safe.
class SharedEngine {
public:
    struct Entry {
        pid_t owner;
        std::shared_ptr<AsyncEngine> engine;
    };

    SharedEngine(Model model, const EngineOptions& options);
    SharedEngine(const SharedEngine&) = delete;
    SharedEngine& operator=(const SharedEngine&) = delete;
    ~SharedEngine();

    // Throws invalid_argument after close(), and in a forked process.
    [[nodiscard]] std::shared_ptr<AsyncEngine> get() const;
    // The engine ends with the last call that uses it.
    void close();
    // For the process's exit: an engine that Python never freed must not run on while static objects are destroyed.
    static void close_all();

private:
    std::list<Entry>::iterator entry_;
};

}  // namespace qwenrt::python
