#include "common/generation_flags.h"

#include "common/parameters.h"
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

}  // namespace

void GenerationFlags::finish() {
    if (no_think) options.reasoning_budget = 0;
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
    arguments.option("--chat-template-kwargs", "JSON", "More variables for the chat template, as an object",
                     [&](const std::string& value) { set_template_variables(flags, value); });
}

void add_sampling_flags(Arguments& arguments, Sampling& sampling) {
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
    arguments.option("-s,--seed", "N", "The same seed gives the same answer (default: -1, random)",
                     [&](const std::string& value) { sampling.seed = parse_seed(value); });
}

}  // namespace qwenrt::tools
