#include "qwenrt/model.h"

#include "core/base/boundary.h"
#include "core/model/loading/loading.h"
#include "core/model/loading/model_info.h"
#include "core/model/loading/text_loader.h"
#include "core/model/planning/draft_plan.h"

namespace qwenrt {

Model Model::load(const std::filesystem::path& path, const ModelOptions& options) {
    return at_boundary({"load", &path}, [&] {
        return Model(std::make_shared<const Impl>(load_model(path, resolve_options(with_shielded_callbacks(options)))));
    });
}

ModelInfo Model::inspect(const std::filesystem::path& path) {
    return at_boundary({"load", &path}, [&] {
        const Checkpoint checkpoint = open_checkpoint(path);
        Config config = read_config(checkpoint);
        const Weights weights = find_usable_weights(checkpoint, config, Quantize::none);
        return describe_model(checkpoint, config, weights);
    });
}

Plan Model::plan(const std::filesystem::path& path, const ModelOptions& options) {
    return at_boundary({"load", &path}, [&] {
        const ModelOptions resolved = resolve_options(options);
        const Checkpoint checkpoint = open_checkpoint(path);
        Config config = read_config(checkpoint, resolved);
        Weights weights = find_usable_weights(checkpoint, config, resolved.quantize);
        DeviceBudgets found = find_budgets(resolved, /*may_be_hypothetical=*/true);
        const std::optional<DraftPlan> draft = plan_draft_model(checkpoint, config, weights, found, resolved);
        drop_mtp_without_room(checkpoint, config, weights, found.budgets, resolved);
        Plan plan = decide_placement(checkpoint, config, weights, found, resolved).plan;
        if (draft) add_draft_plan(plan, draft->plan);
        return plan;
    });
}

const ModelInfo& Model::info() const { return impl_->info; }
const Plan& Model::plan() const { return impl_->plan; }
const Tokenizer& Model::tokenizer() const { return impl_->text.tokenizer; }
const ChatTemplate& Model::chat_template() const { return impl_->text.chat_template; }

Tokenizer Tokenizer::load(const std::filesystem::path& model) {
    return at_boundary({"load", &model}, [&] { return read_text_model(model).tokenizer; });
}

ChatTemplate ChatTemplate::load(const std::filesystem::path& model, const std::filesystem::path& file) {
    return at_boundary({"load", &model}, [&] { return read_text_model(model, file).chat_template; });
}

}  // namespace qwenrt
