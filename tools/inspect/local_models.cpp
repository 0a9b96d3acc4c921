#include "inspect/local_models.h"

#include <algorithm>

#include "common/console.h"
#include "common/json.h"
#include "common/model_loading.h"
#include "qwenrt/error.h"

namespace qwenrt::tools {
namespace {

struct Verdict {
    std::string quantization;
    std::optional<Plan> plan;  // if it fits
    bool is_too_large = false;
    std::string problem;
};

Verdict judge(const LocalModel& model, const ModelOptions& options) {
    Verdict verdict{.problem = model.problem};
    if (!model.problem.empty()) return verdict;
    try {
        verdict.quantization = Model::inspect(model.path).quantization;
        verdict.plan = Model::plan(model.path, options);
    } catch (const Error& error) {
        verdict.is_too_large = error.code() == ErrorCode::out_of_memory;
        verdict.problem = error.what();
    }
    return verdict;
}

// The flag and the value that the tools take for it.
std::pair<std::string_view, std::string> argument_for(const LocalModel& model) {
    const bool is_repository = !model.name.empty() && model.name != model.path.string();
    return is_repository ? std::pair("-hf", model.name) : std::pair("-m", model.path.string());
}

// As it can be pasted into a shell.
std::string label_of(const LocalModel& model) {
    const auto [flag, value] = argument_for(model);
    if (value.find_first_of(" \t\n!\"#$&'()*;<>?[\\]`{|}~") == std::string::npos)
        return fmt::format("{} {}", flag, value);
    std::string quoted;
    for (const char letter : value) quoted += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
    return fmt::format("{} '{}'", flag, quoted);
}

std::string explain(const LocalModel& model, const Verdict& verdict) {
    if (verdict.plan) return fmt::format("yes: {}, context {}", device_names(*verdict.plan), verdict.plan->context);
    // The row already says where it is.
    std::string problem = verdict.problem;
    const std::string folder = (model.path.parent_path() / "").string();
    if (!folder.empty() && problem.starts_with(folder)) problem.erase(0, folder.size());
    return fmt::format("{}: {}", verdict.is_too_large ? "no" : "cannot run", problem);
}

Json model_fields(const LocalModel& model, const Verdict& verdict) {
    const auto [flag, value] = argument_for(model);
    return {
        {"flag", flag},
        {"name", value},
        {"path", model.path.string()},
        {"bytes", model.bytes},
        {"quantization", verdict.quantization},
        {"fits", verdict.plan || verdict.is_too_large ? Json(!verdict.is_too_large) : Json()},
        {"context", verdict.plan ? verdict.plan->context : 0},
        {"devices", verdict.plan ? device_names(*verdict.plan) : ""},
        {"problem", verdict.problem},
    };
}

}  // namespace

void print_local_models(const ModelOptions& options, bool json) {
    const std::vector<LocalModel> models = list_local_models();
    if (json) {
        Json entries = Json::array();
        for (const LocalModel& model : models) entries.push_back(model_fields(model, judge(model, options)));
        return print_line("{}", dump({{"models", entries}}));
    }
    if (models.empty())
        return notice("no model is in Hugging Face's cache or Ollama's store; -hf ORG/NAME downloads one");
    constexpr std::size_t widest_column = 64;  // a longer name shifts only its own row
    std::size_t width = 0;
    for (const LocalModel& model : models) {
        if (const std::size_t size = label_of(model).size(); size <= widest_column) width = std::max(width, size);
    }
    constexpr std::string_view columns = "{:<{}}  {:<8}{:>11}  {}";
    print_line(columns, "model", width, "type", "size", "fits");
    for (const LocalModel& model : models) {
        const Verdict verdict = judge(model, options);
        print_line(columns, label_of(model), width, verdict.quantization, format_bytes(model.bytes),
                   explain(model, verdict));
    }
}

}  // namespace qwenrt::tools
