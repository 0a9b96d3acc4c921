#include "qwenrt/model.h"

#include <new>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/fail.h"
#include "core/model/loading.h"
#include "core/model/model_info.h"
#include "core/model/placement.h"
#include "core/model/text_side.h"

namespace qwenrt {
namespace {

// Other exceptions are a callback's own, and pass through.
template <class Work>
auto with_errors(const std::filesystem::path& path, Work work) {
    try {
        return work();
    } catch (const std::bad_alloc&) {
        fail(ErrorCode::out_of_memory, "cannot load {}: out of memory", path.string());
    } catch (const std::system_error& error) {
        fail(ErrorCode::io, "cannot load {}: {}", path.string(), error.what());
    } catch (const nlohmann::json::exception& error) {
        fail(ErrorCode::bad_file, "cannot load {}: one of its JSON files is malformed: {}", path.string(),
             error.what());
    }
}

}  // namespace

Model Model::load(const std::filesystem::path& path, const ModelOptions& options) {
    return with_errors(path, [&] { return Model(std::make_shared<const Impl>(load_model(path, settle(options)))); });
}

ModelInfo Model::inspect(const std::filesystem::path& path) {
    return with_errors(path, [&] {
        const Checkpoint checkpoint = open_checkpoint(path);
        const Config config = read_config(checkpoint);
        return describe_model(checkpoint, config, find_weights(checkpoint, config, Quantize::none));
    });
}

Plan Model::plan(const std::filesystem::path& path, const ModelOptions& options) {
    return with_errors(path, [&] {
        const ModelOptions settled = settle(options);
        const Checkpoint checkpoint = open_checkpoint(path);
        const Config config = read_config(checkpoint, settled);
        return decide_placement(checkpoint, config, find_machine(settled, /*may_imagine=*/true), settled).plan;
    });
}

const ModelInfo& Model::info() const { return impl_->info; }
const Plan& Model::plan() const { return impl_->plan; }
const Tokenizer& Model::tokenizer() const { return impl_->text.tokenizer; }
const ChatTemplate& Model::chat_template() const { return impl_->text.chat_template; }

Tokenizer Tokenizer::load(const std::filesystem::path& model) {
    return with_errors(model, [&] { return read_text_model(model).tokenizer; });
}

ChatTemplate ChatTemplate::load(const std::filesystem::path& model) {
    return with_errors(model, [&] { return read_text_model(model).chat_template; });
}

}  // namespace qwenrt
