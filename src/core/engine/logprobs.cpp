#include "core/engine/logprobs.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/backend/candidates.h"
#include "core/engine/row_probabilities.h"

namespace qwenrt {

std::optional<ScoredToken> score_token(std::span<const float> logits, int real_tokens, Token token, int likeliest) {
    const auto [best, finite] =
        select_candidates(logits, {.top_k = std::max(likeliest, 1), .real_tokens = real_tokens});
    if (!finite) return std::nullopt;
    RowProbabilities weights;
    weights.assign(logits.first(real_tokens), best.front().logit, std::numbers::log2e_v<float>);
    const double log_total = best.front().logit + std::log(weights.add_up());

    const auto logprob_of = [&](Token one) { return TokenLogprob{one, static_cast<float>(logits[one] - log_total)}; };
    ScoredToken scored{logprob_of(token)};
    for (const Candidate& candidate : best) {
        if (std::ssize(scored.likeliest) < likeliest) scored.likeliest.push_back(logprob_of(candidate.token));
    }
    return scored;
}

}  // namespace qwenrt
