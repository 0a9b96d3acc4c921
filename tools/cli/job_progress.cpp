#include "cli/job_progress.h"

#include <algorithm>
#include <cmath>

#include "common/console.h"

namespace qwenrt::tools {
namespace {

std::string format_duration(double seconds) {
    const auto whole = static_cast<std::int64_t>(std::ceil(seconds));
    if (whole < 90) return fmt::format("{} s", whole);
    const std::int64_t minutes = (whole + 30) / 60;
    return minutes < 60 ? fmt::format("{} min", minutes) : fmt::format("{} h {} min", minutes / 60, minutes % 60);
}

}  // namespace

JobProgress::JobProgress(const Layout& layout, std::string_view label) : label_(label), parts_(layout.parts.size()) {
    for (const Part& part : layout.parts) bytes_ += part.source.size();
}

void JobProgress::skip(const Part& part) {
    ++done_parts_;
    skipped_bytes_ += part.source.size();
}

void JobProgress::finish(const Part& part) {
    ++done_parts_;
    finished_bytes_ += part.source.size();
}

void JobProgress::draw() { bar_.show(label_, skipped_bytes_ + finished_bytes_, bytes_, describe()); }

void JobProgress::mention() {
    const double now = seconds();
    if (bar_.is_visible() || now < next_mention_ || done_parts_ == parts_) return;
    next_mention_ = now + std::min(now, 60.0);
    notice("{}", dimmed('[' + describe() + ']'));
}

std::string JobProgress::describe() const {
    std::string text = fmt::format("{} of {} parts", done_parts_, parts_);
    if (finished_bytes_ == 0) return text;
    const auto bytes_left = static_cast<double>(bytes_ - skipped_bytes_ - finished_bytes_);
    return fmt::format("{}, about {} left", text,
                       format_duration(seconds() * bytes_left / static_cast<double>(finished_bytes_)));
}

}  // namespace qwenrt::tools
