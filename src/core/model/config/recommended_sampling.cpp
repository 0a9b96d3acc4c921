#include <algorithm>

#include "core/formats/text_file.h"
#include "core/model/config/generation_defaults.h"
#include "core/model/loading/model_info.h"

namespace qwenrt {
namespace {

constexpr Sampling transformers_defaults{.temperature = 1, .top_k = 50, .top_p = 1, .min_p = 0, .repeat_penalty = 1};
constexpr Sampling coder_next_sampling{.temperature = 1, .top_k = 40, .top_p = 0.95F, .min_p = 0, .repeat_penalty = 1};
constexpr std::string_view deepseek_bos = "<｜begin▁of▁sentence｜>";

struct SamplingKeys {
    std::string_view temperature, top_k, top_p, min_p, repeat_penalty;
    std::string_view presence_penalty = "presence_penalty", frequency_penalty = "frequency_penalty";
};

Sampling overlay(Sampling sampling, const Settings& settings, const SamplingKeys& keys) {
    const auto read = [&](std::optional<float>& field, std::string_view key, double least, double most) {
        if (const auto value = settings.number(key, least, most)) field = static_cast<float>(*value);
    };
    read(sampling.temperature, keys.temperature, 0, 100);
    read(sampling.top_p, keys.top_p, 0, 1);
    read(sampling.min_p, keys.min_p, 0, 1);
    read(sampling.repeat_penalty, keys.repeat_penalty, 0.01, 100);
    read(sampling.presence_penalty, keys.presence_penalty, -2, 2);
    read(sampling.frequency_penalty, keys.frequency_penalty, -2, 2);
    if (const auto top_k = settings.integer(keys.top_k, -1, 1 << 30)) sampling.top_k = std::max(*top_k, 0);
    return sampling;
}

// R1's distills keep their base model's architecture, but bring DeepSeek's control tokens.
bool is_r1_distill(const Checkpoint& checkpoint) {
    if (checkpoint.location.format == Format::gguf) {
        return std::ranges::count(checkpoint.settings.texts("tokenizer.ggml.tokens"), deepseek_bos) > 0;
    }
    const std::filesystem::path path = checkpoint.location.folder / "tokenizer_config.json";
    if (!std::filesystem::exists(path)) return false;
    const Settings tokenizer = Settings::from_json_file(path);
    return tokenizer.text(tokenizer.has("bos_token.content") ? "bos_token.content" : "bos_token") == deepseek_bos;
}

// Qwen3's files can hold only the advice for thinking. A value that differs from it is someone's choice, and stays.
// From Qwen3.5 on, the advice has two temperatures: its own, and Qwen3's for code.
Sampling without_thinking(Sampling sampling, const Architecture& architecture) {
    if (sampling.temperature == qwen3_sampling.temperature || sampling.temperature == architecture.sampling.temperature)
        sampling.temperature = 0.7F;
    if (sampling.top_p == qwen3_sampling.top_p) sampling.top_p = 0.8F;
    return sampling;
}

// In a GGUF file only the template tells of Qwen3's Instruct models, which never think, and of the Coders among them.
Sampling by_template(const Architecture& architecture, const std::optional<std::string>& chat_template) {
    Sampling sampling = architecture.sampling;
    if (!chat_template || chat_template->find("<think>") != std::string::npos) return sampling;
    if (chat_template->find("<function=") != std::string::npos) {
        if (architecture.hybrid == Hybrid::next) return coder_next_sampling;
        sampling.repeat_penalty = 1.05F;
    }
    return without_thinking(sampling, architecture);
}

Sampling family_sampling(const Checkpoint& checkpoint, const Config& config) {
    if (is_r1_distill(checkpoint))
        return {.temperature = 0.6F, .top_k = 50, .top_p = 0.95F, .min_p = 0, .repeat_penalty = 1};
    const Architecture& architecture = *config.architecture;
    Sampling sampling = architecture.sampling;
    // Qwen2.5-0.5B and 1.5B ship a higher penalty than their larger siblings.
    if (architecture.name == "qwen2" && config.shape.width <= 1536) sampling.repeat_penalty = 1.1F;
    if (!architecture.has_no_think_sampling) return sampling;
    return by_template(architecture, checkpoint.settings.text("tokenizer.chat_template"));
}

Sampling stored_sampling(const Checkpoint& checkpoint, const Config& config) {
    if (checkpoint.location.format == Format::gguf) {
        const Sampling sampling = overlay(
            family_sampling(checkpoint, config), checkpoint.settings,
            {"general.sampling.temp", "general.sampling.top_k", "general.sampling.top_p", "general.sampling.min_p",
             "general.sampling.penalty_repeat", gguf_presence_key, gguf_frequency_key});
        const std::optional<OllamaModel>& ollama = checkpoint.location.ollama;
        if (!ollama || ollama->parameters.empty()) return sampling;
        return overlay(sampling, Settings::from_json_file(ollama->parameters),
                       {"temperature", "top_k", "top_p", "min_p", "repeat_penalty"});
    }
    const std::filesystem::path path = checkpoint.location.folder / "generation_config.json";
    if (!std::filesystem::exists(path)) return family_sampling(checkpoint, config);
    const Settings settings = Settings::from_json_file(path);
    Sampling sampling =
        overlay(transformers_defaults, settings, {"temperature", "top_k", "top_p", "min_p", "repetition_penalty"});
    if (!settings.flag("do_sample").value_or(false)) sampling.temperature = 0;
    return sampling;
}

// The advice from Qwen3.5 on. Their files lack it, since transformers has no such penalty.
Sampling with_presence_penalty(Sampling sampling, const Architecture& architecture) {
    if (architecture.hybrid == Hybrid::qwen35 && sampling.temperature > 0)
        sampling.presence_penalty = sampling.presence_penalty.value_or(1.5F);
    return sampling;
}

// Only its template, with its own level of effort, tells Qwen3.8 from Qwen3.5.
bool is_qwen38(const Checkpoint& checkpoint) {
    const auto tells = [](const std::string& text) { return text.find("xhigh") != std::string::npos; };
    if (checkpoint.location.format == Format::gguf)
        return tells(checkpoint.settings.text("tokenizer.chat_template").value_or(""));
    for (const char* name : {"chat_template.jinja", "tokenizer_config.json"}) {
        if (const auto path = checkpoint.location.folder / name; std::filesystem::exists(path))
            return tells(read_small_file(path));
    }
    return false;
}

}  // namespace

Sampling recommended_sampling(const Checkpoint& checkpoint, const Config& config) {
    const Sampling sampling = stored_sampling(checkpoint, config);
    const Architecture& architecture = *config.architecture;
    const bool thinks_without_penalty = architecture.hybrid == Hybrid::qwen35 && is_qwen38(checkpoint);
    return thinks_without_penalty ? sampling : with_presence_penalty(sampling, architecture);
}

Sampling no_think_sampling(const Checkpoint& checkpoint, const Config& config) {
    const Sampling sampling = with_presence_penalty(stored_sampling(checkpoint, config), *config.architecture);
    const Architecture& architecture = *config.architecture;
    // It never thinks, so its advice is already that.
    const bool is_coder_next = architecture.hybrid == Hybrid::next && sampling.top_k == coder_next_sampling.top_k;
    const bool differs = architecture.has_no_think_sampling && !is_coder_next && !is_r1_distill(checkpoint);
    return differs ? without_thinking(sampling, architecture) : sampling;
}

}  // namespace qwenrt
