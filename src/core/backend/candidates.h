// Row queries, answered on the host. Here they have no limits.
#pragma once

#include <span>

#include "core/backend/row_query.h"

namespace qwenrt {

Candidates select_candidates(std::span<const float> logits, const RowQuery& query);

// The result points into `logits` and `hidden`.
RowResult answer_query(const RowQuery& query, std::span<const float> logits, std::span<const float> hidden = {});

// Applies the query's adjustments to a whole row. What can be no candidate becomes `ban`.
void adjust_logits(std::span<float> logits, const RowQuery& query);

}  // namespace qwenrt
