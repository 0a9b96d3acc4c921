#include "server/api/completion_fields.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "common/console.h"
#include "common/sampler_names.h"
#include "server/api/fields.h"

namespace qwenrt::tools {
namespace {

void keep_raw(GenerateOptions& options) {
    options.split_reasoning = false;
    options.reasoning_budget.reset();
}

void read_answer_limits(Parameter& body, GenerateOptions& options) {
    for (const char* name : {"n_predict", "max_tokens", "max_completion_tokens"}) {
        if (const auto limit = body.find(name)) options.max_tokens = read_limit(*limit).value_or(no_token_limit);
    }
    if (const auto stop = body.find("stop")) options.stop = read_stops(*stop);
    if (const auto indent = body.find("n_indent")) options.min_indent = indent->integer(0, any_count);
    if (const auto time = body.find("t_max_predict_ms")) options.soft_limit_ms = read_limit(*time).value_or(0);
}

void read_choices(Parameter& body, ApiRequest& request) {
    for (const char* name : {"n_cmpl", "n"}) {
        const int most = most_answers / static_cast<int>(request.prompts.size());
        if (const auto count = body.find(name)) request.choices = count->integer(1, most);
    }
}

// llama.cpp's clients send an empty grammar for none.
void read_grammar(Parameter& body, ApiRequest& request) {
    if (auto format = body.find("response_format")) {
        auto wrapper = format->find("json_schema");
        read_format(*format, (wrapper ? *wrapper : *format).find("schema"), request);
    }
    if (const auto schema = body.find("json_schema")) constrain_answer(request, *schema).json_schema = schema->json();
    if (const auto gbnf = body.find("grammar"); gbnf && !gbnf->text().empty()) {
        constrain_answer(request, *gbnf).gbnf = gbnf->text();
    }
    if (const auto regex = body.find("regex")) constrain_answer(request, *regex).regex = regex->text();
}

// While it is off, clients send anything for the rest.
void read_dry(Parameter& body, DryOptions& dry) {
    if (const auto multiplier = body.find("dry_multiplier")) dry.multiplier = multiplier->number(0, 100);
    const auto find = [&](const char* name) {
        const std::optional<Parameter> field = body.find(name);
        return dry.multiplier > 0 ? field : std::nullopt;
    };
    if (const auto base = find("dry_base")) dry.base = base->number(1, 100);
    if (const auto length = find("dry_allowed_length")) dry.allowed_length = length->integer(1, any_count);
    if (const auto last = find("dry_penalty_last_n")) dry.last_tokens = read_limit(*last).value_or(no_token_limit);
    if (const auto breakers = find("dry_sequence_breakers")) dry.breakers = read_stops(*breakers);
}

// A list of names, or a string of their letters.
void read_sampler_order(const Parameter& given, GenerateOptions& options) try {
    constexpr std::size_t most_names = 64;
    std::vector<std::string> names;
    if (given.is_text()) names = split_letters(std::string_view(given.text()).substr(0, most_names + 1));
    for (const Parameter& name : given.is_text() ? std::vector<Parameter>() : given.items())
        names.push_back(name.text());
    if (names.size() > most_names) given.reject(fmt::format("at most {} names", most_names));
    // llama.vscode leaves the temperature to this sampler, which qwenrt lacks. The model's own sampling stands in.
    if (std::ranges::count(names, "infill") == 0) options.samplers = parse_samplers(names);
} catch (const UsageError& error) {
    given.unsupported(error.what());
}

// llama.cpp's further samplers must be off, and their settings then mean nothing.
void read_other_samplers(Parameter& body, const Sampling& sampling) {
    for (const char* name : {"dynatemp_range", "min_keep", "mirostat", "xtc_probability"}) {
        body.allow_only(name, "0");
    }
    body.allow_only("typical_p", "1");
    body.allow_only("top_n_sigma", "-1");
    body.allow_only("lora", "[]");
    for (const char* name : {"dynatemp_exponent", "mirostat_eta", "mirostat_tau", "xtc_threshold"}) {
        body.find(name);
    }
    if (body.find("repeat_last_n") && sampling.repeat_penalty != 1.0F) body.allow_only("repeat_last_n", "-1");
}

}  // namespace

void read_raw_prompts(const Parameter& given, ApiRequest& request) {
    std::vector<Parameter> prompts = given.is_list() ? given.items() : std::vector{given};
    if (prompts.empty()) given.reject("a string, an array of tokens, or a list of those");
    if (given.is_list() && prompts.front().is_integer()) prompts = {given};
    if (prompts.size() > most_answers) given.reject(fmt::format("at most {} prompts", most_answers));
    for (const Parameter& prompt : prompts) {
        request.prompts.push_back(prompt.is_list() ? Prompt(read_tokens(prompt)) : Prompt(prompt.text()));
    }
    keep_raw(request.options);
}

void set_infill(Infill infill, ApiRequest& request) {
    request.prompts.emplace_back(std::move(infill));
    keep_raw(request.options);
}

Json prompt_progress(const PrefillProgress& progress) {
    return {{"total", progress.total_tokens},
            {"cache", progress.cached_tokens},
            {"processed", progress.done_tokens},
            {"time_ms", std::lround(progress.elapsed_ms)}};
}

void read_completion_fields(Parameter& body, ApiRequest& request) {
    if (const auto stream = body.find("stream")) request.streams = stream->flag();
    if (const auto progress = body.find("return_progress")) request.reports_prefill = progress->flag();
    read_answer_limits(body, request.options);
    read_sampling(body, request.options);
    read_dry(body, request.options.dry);
    if (const auto order = body.find("samplers")) read_sampler_order(*order, request.options);
    read_other_samplers(body, request.options.sampling);
    read_choices(body, request);
    read_grammar(body, request);
    body.refuse_others({"id_slot", "keep_alive", "metadata", "model", "n_cache_reuse", "n_keep", "prediction",
                        "prompt_cache_retention", "response_fields", "safety_identifier", "service_tier", "store",
                        "t_max_prompt_ms", "timings_per_token", "user"});
}

}  // namespace qwenrt::tools
