#include "common/generation_flags.h"

#include <algorithm>

#include "common/parameters.h"
#include "common/sampler_names.h"
#include "common/text_input.h"
#include "common/values.h"

namespace qwenrt::tools {
namespace {

std::optional<int> parse_effort(std::string_view text) try {
    return reasoning_budget_for(lower_case(text));
} catch (const Error& error) {
    throw UsageError(error.what());
}

void set_template_variables(GenerationFlags& flags, const std::string& json) try {
    Parameter variables = Parameter::parse(json);
    if (const auto thinks = variables.find("enable_thinking"); thinks && !thinks->flag()) flags.no_think = true;
    flags.template_variables = variables.json();
} catch (const ParameterError& error) {
    fail<UsageError>("{}", error.what());
}

void add_dry_flags(Arguments& arguments, DryOptions& dry) {
    arguments.option("--dry-multiplier", "X", "DRY's penalty for going on with a repetition (default: 0, off)",
                     [&](const std::string& value) { dry.multiplier = parse_float(value, 0); });
    arguments.option("--dry-base", "X", "Its growth with each further token (default: 1.75)",
                     [&](const std::string& value) { dry.base = parse_float(value, 1); });
    arguments.option("--dry-allowed-length", "N", "The tokens that may repeat at no cost (default: 2)",
                     [&](const std::string& value) { dry.allowed_length = parse_int(value, 1); });
    arguments.option("--dry-penalty-last-n", "N", "How far back it looks (default: -1, all the way)",
                     [&](const std::string& value) { dry.last_tokens = parse_limit(value).value_or(no_token_limit); });
    arguments.option("--dry-sequence-breaker", "TEXT|none", "Ends a repetition; may be repeated (default: \\n : \" *)",
                     [&dry, given = std::make_shared<std::vector<std::string>>()](const std::string& value) {
                         if (value != "none") given->push_back(unescape(value));
                         dry.breakers = *given;
                     });
}

void warn_of_steps_left_out(const GenerateOptions& options) {
    const auto check = [&](SamplerStep step, std::string_view flag, bool is_set) {
        if (is_set && std::ranges::count(*options.samplers, step) == 0)
            notice("warning: {} has no effect, since --samplers leaves out its step", flag);
    };
    const Sampling& sampling = options.sampling;
    check(SamplerStep::penalties, "--repeat-penalty", sampling.repeat_penalty.value_or(1) != 1);
    check(SamplerStep::penalties, "--presence-penalty", sampling.presence_penalty.value_or(0) != 0);
    check(SamplerStep::penalties, "--frequency-penalty", sampling.frequency_penalty.value_or(0) != 0);
    check(SamplerStep::dry, "--dry-multiplier", options.dry.multiplier > 0);
    check(SamplerStep::temperature, "--temp", sampling.temperature.value_or(1) != 1);
    check(SamplerStep::top_k, "--top-k", sampling.top_k.value_or(0) != 0);
    check(SamplerStep::top_p, "--top-p", sampling.top_p.value_or(1) != 1);
    check(SamplerStep::min_p, "--min-p", sampling.min_p.value_or(0) != 0);
}

}  // namespace

void GenerationFlags::finish() {
    if (options.samplers) warn_of_steps_left_out(options);
    if (think && no_think)
        fail<UsageError>("--reasoning on contradicts a flag that turns thinking off; drop one of them");
    if (think) {
        Json variables = Json::parse(template_variables.value_or("{}"));
        variables["enable_thinking"] = true;
        template_variables = dump(variables);
    }
    if (no_think) options.reasoning_budget = 0;
    if (options.reasoning_budget > 0 && !options.split_reasoning)
        fail<UsageError>(
            "--reasoning-format none does not look for the reasoning, so no budget can end it; drop one of them");
    require_utf8(system.value_or(""), "--system");
    for (const std::string& stop : options.stop) require_utf8(stop, "--stop");
}

void add_answer_flags(Arguments& arguments, GenerationFlags& flags) {
    arguments.option("-sys,--system,--system-prompt", "TEXT", "The system message (default: the template's)",
                     [&](const std::string& value) { flags.system = value; });
    arguments.option(
        "-n,--predict,--n-predict", "N",
        "Most tokens, reasoning included; -1 is no limit (default: the model's, if any)",
        [&](const std::string& value) { flags.options.max_tokens = parse_limit(value).value_or(no_token_limit); });
    arguments.option("-r,--stop,--reverse-prompt", "TEXT", "End the answer before this text; may be repeated",
                     [&](const std::string& value) {
                         if (value.empty()) fail<UsageError>("the text is empty");
                         flags.options.stop.push_back(value);
                     });
    arguments.flag("--ignore-eos", "Never sample an end token", flags.options.ignore_eos);
    arguments.option("--reasoning-budget", "N", "Close the think block after N tokens (default: -1, never)",
                     [&](const std::string& value) { flags.options.reasoning_budget = parse_limit(value); });
    arguments.option("--reasoning-effort", "none|minimal|low|medium|high",
                     "A budget of 0, 256, 1024 or 4096 tokens, or none", [&](const std::string& value) {
                         flags.options.reasoning_budget = parse_effort(value);
                         flags.reasoning_effort = lower_case(value);
                     });
    arguments.flag("--no-think", "Answer without reasoning", flags.no_think);
    arguments.toggle("-rea,--reasoning", "off is --no-think; on asks a model that does not think unasked",
                     [&](std::optional<bool> thinks) {
                         if (thinks) (*thinks ? flags.think : flags.no_think) = true;
                     });
    arguments.option("--reasoning-format", "deepseek|none", "none leaves the think block in the answer",
                     [&](const std::string& value) {
                         flags.options.split_reasoning =
                             parse_choice<bool>(value, {{"deepseek", true}, {"auto", true}, {"none", false}});
                     });
    arguments.option("--chat-template-kwargs", "JSON", "More variables for the chat template, as an object",
                     [&](const std::string& value) { set_template_variables(flags, value); });
}

void add_sampling_flags(Arguments& arguments, GenerateOptions& options) {
    Sampling& sampling = options.sampling;
    arguments.group("Sampling (default: what the model recommends)");
    arguments.option("--temp,--temperature", "X", "0 is greedy",
                     [&](const std::string& value) { sampling.temperature = parse_float(value, 0); });
    arguments.option("--top-k", "N", "0 is off",
                     [&](const std::string& value) { sampling.top_k = parse_limit(value).value_or(0); });
    arguments.option("--top-p", "X", "1 is off",
                     [&](const std::string& value) { sampling.top_p = parse_float(value, 0, 1); });
    arguments.option("--min-p", "X", "0 is off",
                     [&](const std::string& value) { sampling.min_p = parse_float(value, 0, 1); });
    arguments.option("--repeat-penalty", "X", "1 is off",
                     [&](const std::string& value) { sampling.repeat_penalty = parse_float(value, 0.01F); });
    arguments.option("--presence-penalty", "X", "From -2 to 2, for a token that the reply has; 0 is off",
                     [&](const std::string& value) { sampling.presence_penalty = parse_float(value, -2, 2); });
    arguments.option("--frequency-penalty", "X", "The same, for each time",
                     [&](const std::string& value) { sampling.frequency_penalty = parse_float(value, -2, 2); });
    add_dry_flags(arguments, options.dry);
    arguments.option("--samplers", "A;B;...",
                     "The steps, in order (default: penalties;dry;temperature;top_k;top_p;min_p)",
                     [&](const std::string& value) { options.samplers = parse_samplers(split_list(value, ";,")); });
    arguments.option("--sampler-seq,--sampling-seq", "LETTERS", "The same by letters (default: edtkpm)",
                     [&](const std::string& value) { options.samplers = parse_samplers(split_letters(value)); });
    arguments.option("-s,--seed", "N", "The same seed gives the same answer (default: -1, random)",
                     [&](const std::string& value) { sampling.seed = parse_seed(value); });
}

}  // namespace qwenrt::tools
