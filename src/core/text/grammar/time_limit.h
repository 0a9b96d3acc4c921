#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "core/text/grammar/xgrammar_bridge.h"

namespace qwenrt::grammar {

// Processor time, so that a busy machine refuses no more than an idle one.
struct TimeBudget {
    double seconds;
    std::string_view complaint;
};

// While one lives, its thread's work is taken from the budget, and check_time_limit() throws once that is spent. Work
// of a few thousand checks is free.
class TimeLimit {
public:
    // `on_reading` follows each reading of the clock, and may throw.
    explicit TimeLimit(TimeBudget& budget, std::function<void()> on_reading = {});
    ~TimeLimit();
    TimeLimit(const TimeLimit&) = delete;
    TimeLimit& operator=(const TimeLimit&) = delete;

    void check();

private:
    TimeBudget& budget_;
    std::function<void()> on_reading_;
    unsigned checks_ = 0;
    std::optional<double> last_reading_;
};

}  // namespace qwenrt::grammar
