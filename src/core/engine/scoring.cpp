#include "core/engine/scoring.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/fail.h"
#include "core/engine/prompt.h"

namespace qwenrt {

Scoring::Scoring(const Model& model, std::span<const Token> text, int first, const LogitsCallback& on_logits)
    : Task(model, {text.begin(), text.end()}), on_logits_(on_logits) {
    if (size() > model.plan().context) {
        fail(ErrorCode::context_full, "the text has {} tokens, but the context holds {}{}", size(),
             model.plan().context, context_remedy(model));
    }
    if (first < 0 || first >= size()) {
        fail(ErrorCode::invalid_argument, "the first position to score is {}, but must be from 0 to {}", first,
             size() - 1);
    }
    scored_from = first;
}

void Scoring::add_outputs(Batch& batch, const Segment& segment) {
    for (int row = *scored_from - segment.first_position; row < segment.rows; ++row)
        batch.outputs.push_back({segment.first_row + row, {.logits = true}});
}

int Scoring::consume(const Segment& /*segment*/, std::span<const RowResult> results, Clock::time_point /*step_start*/) {
    const auto is_finite = [](const RowResult& result) {
        return std::ranges::all_of(result.logits, [](float logit) { return std::isfinite(logit); });
    };
    undelivered_ = {results.begin(), std::ranges::find_if_not(results, is_finite)};
    *scored_from += static_cast<int>(undelivered_.size());
    if (undelivered_.size() < results.size()) fail_on_non_finite(*scored_from);
    if (scored_from == size()) finish(FinishReason::stop);
    return 0;
}

void Scoring::deliver() {
    int position = *scored_from - static_cast<int>(undelivered_.size());
    for (const RowResult& result : std::exchange(undelivered_, {})) {
        if (on_logits_) on_logits_(position++, result.logits);
    }
}

}  // namespace qwenrt
