#include "core/engine/task.h"

#include <utility>

#include "core/base/fail.h"
#include "core/engine/prompt.h"
#include "core/engine/scheduler.h"

namespace qwenrt {

Task::Task(const Model& model, std::vector<Token> prompt) : Sequence{.tokens = std::move(prompt)}, model_(model) {
    prompt_size = size();
    check_tokens(model, tokens);
}

void Task::enter(Scheduler& scheduler) { scheduler.add(*this); }

void Task::leave(Scheduler& scheduler) noexcept { scheduler.remove(*this); }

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

}  // namespace qwenrt
