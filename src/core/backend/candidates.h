// Row queries, answered on the host. Here they have no limits.
#pragma once

#include <span>

#include "core/backend/row_query.h"

namespace qwenrt {

constexpr float penalize(float logit, float penalty) { return logit > 0 ? logit / penalty : logit * penalty; }

inline constexpr auto ranks_before = [](const Candidate& a, const Candidate& b) {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
};

Candidates select_candidates(std::span<const float> logits, const RowQuery& query);

// The result points into `logits` and `hidden`.
RowResult answer_query(const RowQuery& query, std::span<const float> logits, std::span<const float> hidden = {});

// Applies the query's adjustments to a whole row. What can be no candidate becomes `ban`.
void adjust_logits(std::span<float> logits, const RowQuery& query);

}  // namespace qwenrt
