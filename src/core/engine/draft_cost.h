// What drafting costs, as shares of a plain decode step's time.
#pragma once

#include "core/model/loaded_model.h"

namespace qwenrt {

// The costs are measured, since a row's ranges from almost nothing, where memory binds, to a whole step, where
// arithmetic does.
class DraftCost {
public:
    explicit DraftCost(const DraftCosts& assumed = {});

    [[nodiscard]] double per_row() const;
    [[nodiscard]] double per_pass() const { return pass_.value(); }
    [[nodiscard]] double per_backlog_row() const { return backlog_row_.value(); }
    // Whether the others lack a recent step without drafts to be compared with.
    [[nodiscard]] bool needs_plain_step(int requests) const;

    // A step that took `seconds` for `requests` decoding requests and their `drafted` further rows.
    void record(int requests, int drafted, double seconds);
    void record_pass(double seconds) { record_work(pass_, 1, seconds); }
    void record_backlog(int rows, double seconds) { record_work(backlog_row_, rows, seconds); }
    // For when the steps change, as with a new prompt.
    void forget_plain_time() { plain_requests_ = 0; }

private:
    // Old measurements fade even without new ones, or one bad spell would end drafting for good.
    struct Mean {
        double assumed;
        double assumed_count;
        double memory;  // from one step to the next
        double sum = 0;
        double count = 0;

        [[nodiscard]] double value() const { return (sum + assumed * assumed_count) / (count + assumed_count); }
    };

    void record_work(Mean& mean, int count, double seconds) const;

    bool is_fixed_;
    Mean row_;
    Mean pass_;
    Mean backlog_row_;
    double plain_seconds_ = 0;  // of a step without drafts
    int plain_requests_ = 0;
    int plain_steps_ = 0;  // that had so many
    int steps_since_plain_ = 0;
};

}  // namespace qwenrt
