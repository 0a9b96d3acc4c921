// Bounds on the log-probabilities that the server holds. A small request can ask for very many.
#pragma once

#include <cstddef>
#include <span>

#include "server/job.h"

namespace qwenrt::tools {

// Each token's own, and those of its alternatives.
std::size_t count_logprobs(std::span<const ScoredToken> tokens);
// Refuses several answers that could together pass the limit. The context bounds a single one.
void check_logprob_count(const Work& work, int context);

// One response's part of the budget that all share.
class LogprobShare {
public:
    LogprobShare() = default;
    LogprobShare(const LogprobShare&) = delete;
    LogprobShare& operator=(const LogprobShare&) = delete;
    ~LogprobShare();

    // For a result that is kept, whose prompt's scores each of `choices` repeats. Throws a 503 if there is no room:
    // responses that waited for more while they held some could wait for each other.
    void add(const Result& result, std::size_t choices);
    // Small responses need no share, so large ones never crowd them out.
    [[nodiscard]] bool is_large() const { return taken_ > 0; }

private:
    std::size_t held_ = 0;
    std::size_t taken_ = 0;
};

}  // namespace qwenrt::tools
