// Where a suggestion of code ends: at a line that leaves its block, or at the first line end once its time is up.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "qwenrt/engine.h"

namespace qwenrt {

class LineLimits {
public:
    // Throws invalid_argument.
    explicit LineLimits(const GenerateOptions& options);

    // Takes the whole answer each time that it may have grown, and removes what is past a limit.
    void cut(std::string& answer);
    [[nodiscard]] bool reached() const { return reached_; }

private:
    using Clock = std::chrono::steady_clock;

    int min_indent_;
    std::chrono::milliseconds time_limit_;
    std::optional<Clock::time_point> start_;
    std::size_t kept_ = 0;    // bytes
    int missing_indent_ = 0;  // of the current line
    bool reached_ = false;
};

}  // namespace qwenrt
