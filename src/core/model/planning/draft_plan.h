// How a model and its draft model share the devices.
#pragma once

#include <optional>

#include "core/model/loaded_model.h"
#include "core/model/planning/decision.h"

namespace qwenrt {

struct DraftPlan {
    ModelOptions options;  // with which, in `budgets`, the draft model gets `plan`
    DeviceBudgets budgets;
    Plan plan;
};

// Nothing unless the options name a draft model. Takes its memory out of `found`, which is then the model's own.
std::optional<DraftPlan> plan_draft_model(const Checkpoint& checkpoint, const Config& config, const Weights& weights,
                                          DeviceBudgets& found, const ModelOptions& options);
// Counts the draft model's bytes in the model's plan.
void add_draft_plan(Plan& plan, const Plan& draft);

// Throws invalid_argument unless the vocabularies differ only in a few tokens at their ends.
void check_draft_vocabulary(const Tokenizer& model, const Tokenizer& draft, const std::string& draft_name);

// From sizes alone. They are fixed on a GPU, where a run repeats exactly only if the clock has no say in its steps.
DraftCosts estimate_draft_costs(const Model::Impl& model);

}  // namespace qwenrt
