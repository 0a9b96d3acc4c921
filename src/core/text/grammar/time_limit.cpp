#include "core/text/grammar/time_limit.h"

#include "core/base/fail.h"
#include "core/base/platform/processors.h"

namespace qwenrt::grammar {
namespace {

// Reading the clock is a system call, and a check comes every few nanoseconds.
constexpr unsigned checks_per_reading = 1 << 12;

thread_local TimeLimit* current_limit = nullptr;

}  // namespace

TimeLimit::TimeLimit(double seconds, std::string_view action) : seconds_(seconds), action_(action) {
    current_limit = this;
}

TimeLimit::~TimeLimit() { current_limit = nullptr; }

void TimeLimit::check() {
    if (++checks_ % checks_per_reading != 0) return;
    const double now = thread_cpu_seconds();
    if (!started_) started_ = now;
    if (now - *started_ <= seconds_) return;
    fail(ErrorCode::invalid_argument, "{} takes more than the limit of {} s; make it smaller or less ambiguous",
         action_, seconds_);
}

void check_time_limit() {
    if (current_limit != nullptr) current_limit->check();
}

}  // namespace qwenrt::grammar
