#include "core/engine/draft_cost.h"

#include <algorithm>
#include <cmath>

namespace qwenrt {
namespace {

constexpr double least_row_cost = 0.05;  // noise can hide a cost that small
constexpr int most_steps_between_plain = 64;
// Work that takes longer than this many times the usual was probably paused.
constexpr double most_surprise = 3;

}  // namespace

DraftCost::DraftCost(const DraftCosts& assumed)
    : is_fixed_(assumed.are_fixed),
      row_{assumed.row, 2, 0.99},
      pass_{assumed.pass, 2, 0.998},
      backlog_row_{assumed.backlog_row, 64, 0.998} {}

double DraftCost::per_row() const { return std::max(row_.value(), least_row_cost); }

bool DraftCost::needs_plain_step(int requests) const {
    if (is_fixed_) return false;
    return requests != plain_requests_ || steps_since_plain_ >= std::min(8 * plain_steps_, most_steps_between_plain);
}

void DraftCost::record(int requests, int drafted, double seconds) {
    if (is_fixed_) return;
    for (Mean* mean : {&row_, &pass_, &backlog_row_}) {
        mean->sum *= mean->memory;
        mean->count *= mean->memory;
    }
    steps_since_plain_ = drafted == 0 ? 0 : std::min(steps_since_plain_ + 1, most_steps_between_plain);
    if (drafted == 0) {
        plain_steps_ = requests == plain_requests_ ? std::min(plain_steps_ + 1, most_steps_between_plain) : 1;
        plain_seconds_ = std::lerp(plain_seconds_, seconds, std::max(1.0 / plain_steps_, 0.25));
        plain_requests_ = requests;
    } else if (requests == plain_requests_) {
        row_.sum += std::min<double>(seconds / plain_seconds_ - 1, drafted);
        row_.count += drafted;
    }
}

void DraftCost::record_work(Mean& mean, int count, double seconds) const {
    if (plain_requests_ == 0) return;
    mean.sum += std::min(seconds / plain_seconds_, most_surprise * mean.value() * count);
    mean.count += count;
}

}  // namespace qwenrt
