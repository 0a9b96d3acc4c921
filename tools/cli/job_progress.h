#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "cli/parts.h"
#include "common/diagnostics.h"
#include "common/progress_bar.h"

namespace qwenrt::tools {

// How far an --each job is, and the time left, by the bytes of the parts that this run has answered.
class JobProgress {
public:
    JobProgress(const Layout& layout, std::string_view label);

    // For an answer from an earlier run.
    void skip(const Part& part);
    void finish(const Part& part);

    // A bar on a terminal.
    void draw();
    // A line every so often, for a log or for a terminal that text streams to. Call it only between lines.
    void mention();
    // Frees the bar's line for other text.
    void clear() { bar_.clear(); }

    [[nodiscard]] double seconds() const { return stopwatch_.ms() / 1000; }

private:
    [[nodiscard]] std::string describe() const;

    std::string_view label_;
    std::size_t parts_;
    std::size_t done_parts_ = 0;
    std::uint64_t bytes_ = 0;
    std::uint64_t skipped_bytes_ = 0;
    std::uint64_t finished_bytes_ = 0;
    double next_mention_ = 2;  // in seconds
    Stopwatch stopwatch_;
    ProgressBar bar_;
};

}  // namespace qwenrt::tools
