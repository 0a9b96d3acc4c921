#include "cli/job_name.h"

#include "common/text_input.h"
#include "qwenrt/output.h"

namespace qwenrt::tools {
namespace {

template <class T>
Json or_null(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

// Reading gigabytes to hash them would take longer than many jobs. Of a model's folder, only the kinds of file that
// are read count, since the job's own output may grow there.
std::vector<Json> identify_files(const std::filesystem::path& model) {
    std::vector<Json> facts;
    for (const std::filesystem::path& file : model_files(model)) {
        const std::filesystem::path kind = file.extension();
        const bool is_read = kind == ".json" || kind == ".jinja" || kind == ".safetensors" || kind == ".gguf";
        if (!is_read && !kind.empty() && file != model) continue;
        std::error_code gone;
        facts.insert(facts.end(), {std::filesystem::file_size(file, gone),
                                   std::filesystem::last_write_time(file, gone).time_since_epoch().count()});
    }
    return facts;
}

}  // namespace

std::string name_job(const Session& session, std::string_view document, DocumentFormat format) {
    const Settings& settings = session.settings;
    const ModelOptions& model = settings.model.options;
    const RopeOptions& rope = model.rope;
    const GenerateOptions& options = settings.generation.options;
    const Sampling& sampling = options.sampling;
    const std::hash<std::string_view> hash;
    std::vector<Json> facts = {hash(document),
                               static_cast<int>(format),
                               static_cast<int>(*settings.each),
                               settings.raw,
                               or_null(settings.prompt),
                               or_null(settings.generation.system),
                               identify_files(session.model_path),
                               static_cast<int>(model.quantize),
                               static_cast<int>(model.key_cache),
                               static_cast<int>(model.value_cache),
                               rope.scaling ? static_cast<int>(*rope.scaling) : -1,
                               or_null(rope.factor),
                               or_null(rope.base),
                               or_null(rope.original_context),
                               or_null(rope.attention_factor),
                               or_null(rope.beta_fast),
                               or_null(rope.beta_slow),
                               options.stop,
                               options.ignore_eos,
                               or_null(options.reasoning_budget),
                               or_null(sampling.temperature),
                               or_null(sampling.top_k),
                               or_null(sampling.top_p),
                               or_null(sampling.min_p),
                               or_null(sampling.repeat_penalty),
                               or_null(sampling.seed)};
    // Only when given, so that a job without them keeps its name.
    if (sampling.presence_penalty) facts.push_back({"presence", *sampling.presence_penalty});
    if (sampling.frequency_penalty) facts.push_back({"frequency", *sampling.frequency_penalty});
    if (!options.logit_bias.empty()) facts.emplace_back(options.logit_bias);
    if (const auto& grammar = settings.grammar)
        facts.push_back({or_null(grammar->json_schema), or_null(grammar->gbnf), or_null(grammar->regex)});
    if (settings.suffix) facts.push_back({"suffix", *settings.suffix});
    if (const auto& variables = settings.generation.template_variables) facts.push_back({"variables", *variables});
    if (const auto& effort = settings.generation.reasoning_effort) facts.push_back({"effort", *effort});
    for (const LoraAdapter& adapter : model.lora)
        facts.push_back({"lora", identify_files(adapter.path), adapter.scale});
    if (const DryOptions& dry = options.dry; dry.multiplier > 0) {
        facts.push_back({"dry", dry.multiplier, dry.base, dry.allowed_length, dry.last_tokens});
        if (dry.breakers) facts.push_back({"breakers", *dry.breakers});
    }
    if (options.samplers) facts.push_back({"samplers", *options.samplers});
    if (!options.split_reasoning) facts.emplace_back("unsplit");
    if (!model.chat_template_file.empty()) facts.push_back({"template", hash(read_text(model.chat_template_file))});
    return fmt::format("{:016x}", hash(dump(facts)));
}

}  // namespace qwenrt::tools
