#include "core/engine/embedding.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/engine/scheduler.h"
#include "core/model/loaded_model.h"

namespace qwenrt {

Embedding::Embedding(const Model& model, PooledInputs inputs) : Task(model), inputs_(std::move(inputs)) {
    result_.prompt_tokens = inputs_.tokens;
}

void Embedding::enter(Scheduler& scheduler) {
    scheduler_ = &scheduler;
    try {
        start_parts();
    } catch (...) {
        leave(scheduler);
        throw;
    }
}

void Embedding::leave(Scheduler& scheduler) noexcept {
    for (Part& part : parts_) {
        if (!part.has_left) part.leave(scheduler);
    }
}

void Embedding::deliver() {
    try {
        for (; !finished() && !parts_.empty() && parts_.front().has_left; parts_.pop_front())
            inputs_.keep(parts_.front().index, std::move(parts_.front().values), result_);
        if (!finished()) start_parts();
    } catch (const CallbackException& exception) {
        std::rethrow_exception(exception.thrown);
    } catch (const std::bad_alloc&) {
        finish_with(no_memory_left);
    }
    if (parts_.empty()) finish(FinishReason::stop);
}

void Embedding::start_parts() {
    constexpr int most_held_tokens = 1 << 18;  // a cached lead takes no rows, but each part has a copy
    const DeviceShape& shape = model_.impl().network.head_shape();
    int running = 0;
    int rows = 0;
    int held_tokens = 0;
    const auto count = [&](const Part& part) {
        const int cached = inputs_.scope.is_cached ? inputs_.shared_tokens : 0;
        rows += part.size() - std::max(part.computed, cached);
        held_tokens += part.size();
        ++running;
    };
    for (const Part& part : parts_) {
        if (!part.has_left) count(part);
    }
    while (started_ < std::ssize(inputs_.prompts) && rows < shape.max_rows && running < shape.max_outputs &&
           held_tokens < most_held_tokens) {
        Part& part = parts_.emplace_back(*this, started_++);
        part.enter(*scheduler_);
        count(part);
    }
}

Embedding::Part::Part(Embedding& owner, int place)
    : Task(owner.model_, owner.inputs_.take_prompt(place)), index(place), owner_(owner) {
    id = owner.id;
    is_part = true;
    scope = owner.inputs_.scope;
    kept_tokens = owner.inputs_.shared_tokens;
    if (scope.salt) boundaries = {kept_tokens};
}

void Embedding::Part::add_outputs(Batch& batch, const Segment& segment) {
    if (segment.rows == pending()) batch.outputs.push_back({segment.first_row + segment.rows - 1, {.hidden = true}});
}

int Embedding::Part::consume(const Segment& segment, std::span<const RowResult> results,
                             Clock::time_point /*step_start*/) {
    if (!std::exchange(has_begun, true)) owner_.result_.cached_tokens += segment.first_position;
    if (results.empty()) return 0;
    values = owner_.inputs_.read_out(results.front().hidden);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
        finish_with({ErrorCode::numerical,
                     fmt::format("{} produced non-finite values for {} {} of {}; its weights may be damaged, so "
                                 "download or convert it again",
                                 model_.info().name, owner_.inputs_.noun, index + 1, owner_.inputs_.prompts.size())});
    }
    finish(FinishReason::stop);
    return 0;
}

void Embedding::Part::leave(Scheduler& scheduler) noexcept {
    Task::leave(scheduler);
    has_left = true;
    if (result_.error) owner_.finish_with(*result_.error);
}

}  // namespace qwenrt
