#include "core/model/config/generation_defaults.h"

#include <fmt/format.h>

#include <array>
#include <limits>
#include <span>

namespace qwenrt {
namespace {

// Those without a value are off at 0, false or an empty list.
constexpr auto transformers_decoding = std::to_array<NeutralSetting>({
    {"num_beams", 1},
    {"typical_p", 1},
    {"guidance_scale", 1},
    {"encoder_repetition_penalty", 1},
    {"top_h"},
    {"epsilon_cutoff"},
    {"eta_cutoff"},
    {"penalty_alpha"},
    {"dola_layers"},
    {"no_repeat_ngram_size"},
    {"encoder_no_repeat_ngram_size"},
    {"min_length"},
    {"min_new_tokens"},
    {"max_time"},
    {"exponential_decay_length_penalty"},
    {"bad_words_ids"},
    {"force_words_ids"},
    {"suppress_tokens"},
    {"begin_suppress_tokens"},
    {"sequence_bias"},
    {"forced_bos_token_id", -1},
    {"forced_eos_token_id", -1},
    {"token_healing"},
    {"watermarking_config"},
});
constexpr auto gguf_decoding = std::to_array<NeutralSetting>({
    {"general.sampling.mirostat"},
    {"general.sampling.xtc_probability"},
    {"general.sampling.penalty_last_n", -1},
    {"general.sampling.sequence"},
});
constexpr auto ollama_decoding = std::to_array<NeutralSetting>({
    {"typical_p", 1},
    {"tfs_z", 1},
    {"repeat_last_n", -1},
    {"seed", -1},
    {"mirostat"},
});

struct GenerationKeys {
    std::string_view stop, max_tokens;
    std::span<const NeutralSetting> unimplemented;
};

void warn_of_setting(GenerationDefaults& defaults, const Settings& settings, std::string_view key) {
    defaults.warnings.push_back(fmt::format("{}: qwenrt does not apply {}", settings.source(), key));
}

void overlay_defaults(GenerationDefaults& defaults, const Settings& settings, const GenerationKeys& keys) {
    if (settings.has(keys.stop)) defaults.stop = settings.text_or_texts(keys.stop);
    std::erase(defaults.stop, "");
    // Ollama writes -1 and -2 for no limit.
    if (const auto limit = settings.integer(keys.max_tokens, -2, std::numeric_limits<int>::max())) {
        defaults.max_tokens = *limit > 0 ? limit : std::nullopt;
    }
    for (const NeutralSetting& setting : keys.unimplemented) {
        if (settings.departs_from(setting)) warn_of_setting(defaults, settings, setting.key);
    }
}

void overlay_transformers(GenerationDefaults& defaults, const Settings& settings, const Settings& config) {
    overlay_defaults(defaults, settings, {"stop_strings", "max_new_tokens", transformers_decoding});
    // This one counts the prompt too. Most files hold their context, or the 20 that old versions wrote unasked.
    constexpr double any = std::numeric_limits<double>::infinity();
    const double length = settings.number("max_length", -any, any).value_or(any);
    if (!defaults.max_tokens && length != 20 && length < config.number("max_position_embeddings", 0, any)) {
        warn_of_setting(defaults, settings, "max_length");
    }
}

}  // namespace

GenerationDefaults read_generation_defaults(const Checkpoint& checkpoint) {
    GenerationDefaults defaults;
    const Location& location = checkpoint.location;
    if (location.format == Format::gguf) {
        overlay_defaults(defaults, checkpoint.settings, {gguf_stop_key, gguf_max_tokens_key, gguf_decoding});
        if (location.ollama && !location.ollama->parameters.empty()) {
            overlay_defaults(defaults, Settings::from_json_file(location.ollama->parameters),
                             {"stop", "num_predict", ollama_decoding});
        }
    } else if (const auto path = location.folder / "generation_config.json"; std::filesystem::exists(path)) {
        overlay_transformers(defaults, Settings::from_json_file(path), checkpoint.settings);
    } else {
        overlay_transformers(defaults, checkpoint.settings, checkpoint.settings);
    }
    return defaults;
}

GenerateOptions with_model_defaults(GenerateOptions options, const ModelInfo& model) {
    if (options.ignore_eos) return options;
    if (options.stop.empty() && !options.grammar) options.stop = model.stop;
    if (!options.max_tokens) options.max_tokens = model.max_tokens;
    return options;
}

}  // namespace qwenrt
