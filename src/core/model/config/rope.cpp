#include "core/model/config/rope.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/base/fail.h"
#include "core/model/config/unimplemented.h"

namespace qwenrt {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;
constexpr double least_base = 2;
constexpr double most_base = 1e15;

constexpr std::array<std::string_view, 16> known_json_fields{"type",
                                                             "rope_type",
                                                             "rope_theta",
                                                             "factor",
                                                             "original_max_position_embeddings",
                                                             "beta_fast",
                                                             "beta_slow",
                                                             "truncate",
                                                             "attention_factor",
                                                             "partial_rotary_factor",
                                                             "mscale",
                                                             "mscale_all_dim",
                                                             "finetuned",
                                                             "low_freq_factor",
                                                             "high_freq_factor",
                                                             "extrapolation_factor"};

std::optional<double> positive(const Settings& settings, const std::string& key) {
    return settings.number(key, 1e-6, 1e6);
}

double yarn_magnitude(double factor, double weight = 1) { return factor > 1 ? 1 + 0.1 * weight * std::log(factor) : 1; }

Stretch read_scaling(const Settings& settings, const std::string& key, Stretch otherwise) {
    const auto name = settings.word(key);
    if (!name) return otherwise;
    if (name == "default" || name == "none") return Stretch::none;
    if (name == "linear") return Stretch::linear;
    if (name == "yarn") return Stretch::yarn;
    if (name == "llama3") return Stretch::llama3;
    settings.reject(ErrorCode::unsupported, key, "qwenrt implements only linear, yarn and llama3 RoPE scaling");
}

void read_json_yarn(const Settings& settings, const std::string& section, RopeConfig& rope) {
    rope.fast_turns = positive(settings, section + "beta_fast").value_or(rope.fast_turns);
    rope.slow_turns = positive(settings, section + "beta_slow").value_or(rope.slow_turns);
    rope.round_ramp = settings.flag(section + "truncate").value_or(true);
    const double above = settings.number(section + "mscale", 0, 1e6).value_or(0);
    const double below = settings.number(section + "mscale_all_dim", 0, 1e6).value_or(0);
    const double computed = above > 0 && below > 0
                                ? yarn_magnitude(rope.factor, above) / yarn_magnitude(rope.factor, below)
                                : yarn_magnitude(rope.factor);
    rope.magnitude = positive(settings, section + "attention_factor").value_or(computed);
}

void read_json_llama3(const Settings& settings, const std::string& section, RopeConfig& rope) {
    rope.slow_turns = settings.required_number(section + "low_freq_factor", 1e-6, 1e6);
    rope.fast_turns = settings.required_number(section + "high_freq_factor", rope.slow_turns, 1e6);
}

void read_gguf_yarn(const Settings& settings, const std::string& section, RopeConfig& rope) {
    rope.fast_turns = positive(settings, section + "yarn_beta_fast").value_or(rope.fast_turns);
    rope.slow_turns = positive(settings, section + "yarn_beta_slow").value_or(rope.slow_turns);
    // The converter writes this key for attention_factor, which replaces the magnitude, and for attn_factor, which
    // transformers ignores. The models that have the latter give the reciprocal of YaRN's own magnitude.
    const double own = yarn_magnitude(rope.factor);
    const double stated = positive(settings, section + "yarn_attn_factor").value_or(own);
    rope.magnitude = std::abs(stated * own - 1) < 1e-3 ? own : stated;
    require_number(settings, section + "yarn_ext_factor", 1);
    require_number(settings, section + "yarn_log_multiplier", 0);
}

// How much of the scaling a pair gets, from 0 to 1.
double yarn_share(const RopeConfig& rope, int head_size, int pair) {
    const auto pair_turning = [&](double turns) {
        return head_size * std::log(rope.original_context / (turns * full_turn)) / (2 * std::log(rope.base));
    };
    const double fast = pair_turning(rope.fast_turns);
    const double slow = pair_turning(rope.slow_turns);
    const double first = std::max(rope.round_ramp ? std::floor(fast) : fast, 0.0);
    const double last = std::min(rope.round_ramp ? std::ceil(slow) : slow, head_size - 1.0);
    return std::clamp((pair - first) / (first == last ? 0.001 : last - first), 0.0, 1.0);
}

double llama3_share(const RopeConfig& rope, float frequency) {
    const double turns = rope.original_context * double{frequency} / full_turn;
    if (turns >= rope.fast_turns) return 0;
    return turns <= rope.slow_turns ? 1 : (rope.fast_turns - turns) / (rope.fast_turns - rope.slow_turns);
}

// Each step rounds to float32, as it did in training.
float plain_frequency(const RopeConfig& rope, int head_size, int pair) {
    const float exponent = static_cast<float>(2 * pair) / static_cast<float>(head_size);
    return 1 / static_cast<float>(std::pow(rope.base, double{exponent}));
}

// In float32, so that a folder and the GGUF file made from it give the same logits.
RopeConfig as_gguf_holds(RopeConfig rope) {
    const float extra = extra_magnitude(rope);
    for (double* number : {&rope.base, &rope.factor, &rope.fast_turns, &rope.slow_turns}) {
        *number = static_cast<float>(*number);
    }
    if (rope.scaling == Stretch::yarn) rope.magnitude = yarn_magnitude(rope.factor) * extra;
    return rope;
}

template <class T>
double option_or(const std::optional<T>& option, double otherwise, std::string_view flag, double least, double most) {
    if (!option) return otherwise;
    if (!(*option >= least && *option <= most)) {
        fail(ErrorCode::invalid_argument, "{} is {}, but it must be from {:g} to {:g}", flag, *option, least, most);
    }
    return *option;
}

Stretch chosen_scaling(const RopeConfig& rope, const RopeOptions& options) {
    if (!options.scaling) return options.factor && rope.scaling == Stretch::none ? Stretch::linear : rope.scaling;
    if (options.scaling == RopeScaling::none) return Stretch::none;
    return options.scaling == RopeScaling::yarn ? Stretch::yarn : Stretch::linear;
}

}  // namespace

RopeConfig read_json_rope(const Settings& settings, const Architecture& architecture, int context, int head_size,
                          std::vector<std::string>& warnings) {
    for (const char* key : {"rope_parameters", "rope_scaling"}) settings.check_compound(key);
    // Model cards tell users to add rope_scaling, whichever version of transformers wrote the file.
    const std::string name = settings.keys_after("rope_scaling.").empty() ? "rope_parameters" : "rope_scaling";
    const std::string section = name + ".";
    RopeConfig rope;
    for (const char* key : {"rope_theta", "rope_parameters.rope_theta", "rope_scaling.rope_theta"}) {
        rope.base = settings.number(key, least_base, most_base).value_or(rope.base);
    }
    const std::string type_key = section + (settings.has(section + "rope_type") ? "rope_type" : "type");
    const bool has_alpha =
        architecture.has_rope_alpha && settings.word(type_key) == "dynamic" && settings.has(section + "alpha");
    if (!has_alpha) rope.scaling = read_scaling(settings, type_key, Stretch::none);
    for (const std::string& field : settings.keys_after(section)) {
        // Sections choose among three positions, which are equal for text.
        if (architecture.hybrid == Hybrid::qwen35 && (field == "mrope_section" || field == "mrope_interleaved"))
            continue;
        if (field == "attn_factor") {
            warnings.push_back(
                fmt::format("{}: {}{} has no effect, as in transformers", settings.source(), section, field));
        } else if (std::ranges::count(known_json_fields, field) == 0 && !(has_alpha && field == "alpha")) {
            settings.reject(ErrorCode::unsupported, section + field, "qwenrt implements no such RoPE field");
        }
    }
    if (!architecture.is_hybrid()) {
        for (const std::string& place : {std::string(), section})
            require_number(settings, place + "partial_rotary_factor", 1);
    }
    require_number(settings, section + "extrapolation_factor", 1);
    if (has_alpha) {
        const double alpha = settings.required_number(section + "alpha", 1, 1e9);
        rope.base *= std::pow(alpha, head_size / (head_size - 2.0));
    }
    if (rope.scaling == Stretch::none) {
        if (positive(settings, section + "factor").value_or(1) == 1) return as_gguf_holds(rope);
        settings.reject(ErrorCode::bad_file, type_key, "a factor needs one of linear, yarn and llama3");
    }

    rope.original_context = context;
    for (const std::string& place : {section, std::string()}) {
        rope.original_context = settings.integer(place + "original_max_position_embeddings", 1, max_context)
                                    .value_or(rope.original_context);
    }
    rope.factor = rope.scaling == Stretch::yarn && !settings.has(section + "factor")
                      ? static_cast<double>(context) / rope.original_context
                      : settings.required_number(section + "factor", 1e-6, 1e6);
    if (rope.scaling == Stretch::yarn) read_json_yarn(settings, section, rope);
    if (rope.scaling == Stretch::llama3) read_json_llama3(settings, section, rope);
    return as_gguf_holds(rope);
}

RopeConfig read_gguf_rope(const Settings& settings, const std::string& prefix, int context) {
    const std::string section = prefix + "rope.scaling.";
    RopeConfig rope;
    rope.base = settings.number(prefix + "rope.freq_base", least_base, most_base).value_or(rope.base);
    rope.scaling = read_scaling(settings, section + "type", Stretch::linear);
    if (rope.scaling == Stretch::llama3) {
        settings.reject(ErrorCode::unsupported, section + "type", "GGUF states that scaling as a rope_freqs tensor");
    }
    const std::string factor_key = settings.has(section + "factor") ? section + "factor" : prefix + "rope.scale_linear";
    // A factor of 0 stands for none.
    if (rope.scaling != Stretch::none && settings.number(factor_key, 0, 1e6).value_or(0) != 0) {
        rope.factor = *positive(settings, factor_key);
    }
    rope.original_context = settings.integer(section + "original_context_length", 1, max_context).value_or(context);
    if (rope.scaling == Stretch::yarn) read_gguf_yarn(settings, section, rope);
    rope.magnitude *= positive(settings, section + "attn_factor").value_or(1);
    return rope;
}

RopeConfig with_options(RopeConfig rope, const RopeOptions& options, int context) {
    const Stretch scaling = chosen_scaling(rope, options);
    rope.base = option_or(options.base, rope.base, "--rope-freq-base", least_base, most_base);
    if (scaling != Stretch::yarn &&
        (options.original_context || options.attention_factor || options.beta_fast || options.beta_slow)) {
        fail(ErrorCode::invalid_argument, "the --yarn options need --rope-scaling yarn");
    }
    if (scaling == Stretch::none) {
        if (options.factor.value_or(1) != 1) fail(ErrorCode::invalid_argument, "--rope-scaling none takes no factor");
        return {.base = rope.base};
    }
    if (options.scaling && !options.factor && rope.factor == 1) {
        fail(ErrorCode::invalid_argument, "--rope-scaling needs a factor, and the model has none; add --rope-scale");
    }
    rope.factor = option_or(options.factor, rope.factor, "--rope-scale", 1e-6, 1e6);
    if (scaling != rope.scaling || options.factor)
        rope.magnitude = scaling == Stretch::yarn ? yarn_magnitude(rope.factor) : 1;
    rope.scaling = scaling;
    rope.magnitude *= option_or(options.attention_factor, 1, "--yarn-attn-factor", 1e-6, 1e6);
    rope.fast_turns = option_or(options.beta_fast, rope.fast_turns, "--yarn-beta-fast", 1e-6, 1e6);
    rope.slow_turns = option_or(options.beta_slow, rope.slow_turns, "--yarn-beta-slow", 1e-6, 1e6);
    rope.original_context =
        static_cast<int>(option_or(options.original_context, context, "--yarn-orig-ctx", 1, max_context));
    return rope;
}

float extra_magnitude(const RopeConfig& yarn) {
    return static_cast<float>(yarn.magnitude / yarn_magnitude(yarn.factor));
}

std::vector<float> llama3_divisors(const RopeConfig& llama3, int head_size) {
    std::vector<float> divisors;
    for (int pair = 0; pair < head_size / 2; ++pair) {
        const double share = llama3_share(llama3, plain_frequency(llama3, head_size, pair));
        divisors.push_back(static_cast<float>(1 / (1 - share + share / llama3.factor)));
    }
    return divisors;
}

Rope make_rope(const RopeConfig& config, int head_size, std::span<const float> divisors) {
    if (config.scaling == Stretch::llama3) {
        return make_rope({.base = config.base}, head_size, llama3_divisors(config, head_size));
    }
    Rope rope{.magnitude = static_cast<float>(config.magnitude)};
    for (int pair = 0; pair < head_size / 2; ++pair) {
        const double share = config.scaling == Stretch::yarn ? yarn_share(config, head_size, pair) : 1;
        const double scaled = plain_frequency(config, head_size, pair) * (1 - share + share / config.factor);
        rope.frequencies.push_back(static_cast<float>(divisors.empty() ? scaled : scaled / divisors[pair]));
    }
    return rope;
}

}  // namespace qwenrt
