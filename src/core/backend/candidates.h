#pragma once

#include <span>

#include "core/backend/batch.h"

namespace qwenrt {

constexpr float penalize(float logit, float penalty) { return logit > 0 ? logit / penalty : logit * penalty; }

// Answers `query` on the host. Here its count may be as large as the vocabulary.
Candidates select_candidates(std::span<const float> logits, const CandidateQuery& query);

}  // namespace qwenrt
