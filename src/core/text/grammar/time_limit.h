#pragma once

#include <optional>
#include <string_view>

#include "core/text/grammar/xgrammar_bridge.h"

namespace qwenrt::grammar {

// While one lives, check_time_limit() throws on its thread once the time is spent. That is processor time, so that a
// busy machine refuses no more than an idle one.
class TimeLimit {
public:
    TimeLimit(double seconds, std::string_view action);
    ~TimeLimit();
    TimeLimit(const TimeLimit&) = delete;
    TimeLimit& operator=(const TimeLimit&) = delete;

    void check();

private:
    double seconds_;
    std::string_view action_;
    unsigned checks_ = 0;
    std::optional<double> started_;
};

}  // namespace qwenrt::grammar
