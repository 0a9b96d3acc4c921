#include "core/text/line_limits.h"

#include <algorithm>

#include "core/base/fail.h"

namespace qwenrt {

LineLimits::LineLimits(const GenerateOptions& options)
    : min_indent_(options.min_indent), time_limit_(options.soft_limit_ms) {
    if (options.min_indent < 0 || options.soft_limit_ms < 0) {
        fail(ErrorCode::invalid_argument, "min_indent is {} and soft_limit_ms is {}, but both must be 0 or more",
             options.min_indent, options.soft_limit_ms);
    }
}

void LineLimits::cut(std::string& answer) {
    if (min_indent_ == 0 && time_limit_.count() == 0) return;
    const Clock::time_point now = Clock::now();
    if (!start_) start_ = now;
    const bool is_late = time_limit_.count() > 0 && now - *start_ > time_limit_;
    while (!reached_ && kept_ < answer.size()) {
        const char next = answer[kept_];
        reached_ = (missing_indent_ > 0 && next != ' ' && next != '\t') || (is_late && next == '\n');
        if (reached_) break;
        missing_indent_ = next == '\n' ? min_indent_ : std::max(missing_indent_ - 1, 0);
        ++kept_;
    }
    answer.resize(kept_);
}

}  // namespace qwenrt
