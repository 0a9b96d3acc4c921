// PEFT's adapter_config.json.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "core/formats/settings.h"

struct pcre2_real_code_8;

namespace qwenrt {

inline constexpr double max_lora_alpha = 1e9;

// A `module` is named as in the model that was trained, such as "model.layers.0.mlp.up_proj".
class PeftConfig {
public:
    // Throws unsupported for anything but a LoRA that can be merged into the original weights.
    explicit PeftConfig(const std::filesystem::path& path);

    // Throws unless so many modules can soon be matched against the patterns.
    void check_cost(std::size_t modules) const;

    [[nodiscard]] int rank(const std::string& module) const;
    [[nodiscard]] float scale(const std::string& module) const;
    [[nodiscard]] bool uses_dora() const { return settings_.flag("use_dora").value_or(false); }
    [[nodiscard]] bool targets_parameter(std::string_view name) const;

private:
    struct Pattern {
        std::string key;  // of its value in the settings
        std::shared_ptr<pcre2_real_code_8> code;
    };

    [[nodiscard]] std::vector<Pattern> compile_patterns(const std::string& object) const;
    [[nodiscard]] std::string key_for(const std::string& module, const std::vector<Pattern>& patterns,
                                      const std::string& usual) const;

    Settings settings_;
    std::vector<Pattern> rank_patterns_, alpha_patterns_;
};

}  // namespace qwenrt
