#include "core/text/grammar/time_limit.h"

#include <utility>

#include "core/base/fail.h"
#include "core/base/platform/processors.h"

namespace qwenrt::grammar {
namespace {

// Reading the clock is a system call, and a check comes every few nanoseconds.
constexpr unsigned checks_per_reading = 1 << 12;

thread_local TimeLimit* current_limit = nullptr;

}  // namespace

TimeLimit::TimeLimit(TimeBudget& budget, std::function<void()> on_reading)
    : budget_(budget), on_reading_(std::move(on_reading)) {
    current_limit = this;
}

TimeLimit::~TimeLimit() { current_limit = nullptr; }

void TimeLimit::check() {
    if (++checks_ % checks_per_reading != 0) return;
    const double now = thread_cpu_seconds();
    budget_.seconds -= now - last_reading_.value_or(now);
    last_reading_ = now;
    if (budget_.seconds < 0)
        fail(ErrorCode::invalid_argument, "{}; make it smaller or less ambiguous", budget_.complaint);
    if (on_reading_) on_reading_();
}

void check_time_limit() {
    if (current_limit != nullptr) current_limit->check();
}

}  // namespace qwenrt::grammar
