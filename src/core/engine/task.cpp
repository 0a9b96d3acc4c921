#include "core/engine/task.h"

#include <algorithm>
#include <utility>

#include "core/base/fail.h"

namespace qwenrt {

Task::Task(const Model& model, std::vector<Token> prompt) : Sequence{.tokens = std::move(prompt)}, model_(model) {
    prompt_size = size();
    check_tokens(model, tokens);
}

void Task::finish(FinishReason reason) noexcept {
    if (!std::exchange(finished_, true)) result_.finish_reason = reason;
}

void Task::finish_with(const Error& error) noexcept {
    if (std::exchange(finished_, true)) return;
    result_.finish_reason = FinishReason::error;
    result_.error = error;
}

void Task::fail_on_non_finite(int position) {
    finish_with(
        {ErrorCode::numerical, fmt::format("{} produced non-finite logits at position {}; its weights may be damaged, "
                                           "so download or convert it again",
                                           model_.info().name, position)});
}

std::string Task::context_remedy() const {
    if (model_.plan().context < model_.info().trained_context) return "; shorten it or raise the context (-c)";
    return ", all that the model was trained for; shorten it, or extend that with --rope-scaling, --rope-scale and -c";
}

void check_tokens(const Model& model, std::span<const Token> tokens) {
    if (tokens.empty()) fail(ErrorCode::invalid_argument, "the prompt is empty; it needs at least one token");
    const int rows = model.info().vocabulary_rows;
    const auto stray = std::ranges::find_if(tokens, [&](Token token) { return token < 0 || token >= rows; });
    if (stray == tokens.end()) return;
    fail(ErrorCode::invalid_argument, "token {} at position {} is outside the model's vocabulary of 0 to {}", *stray,
         stray - tokens.begin(), rows - 1);
}

}  // namespace qwenrt
