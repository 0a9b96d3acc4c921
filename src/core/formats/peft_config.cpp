#include "core/formats/peft_config.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <new>
#include <tuple>

#include "core/base/fail.h"
#include "core/formats/adapter.h"
#include "core/formats/text_file.h"

namespace qwenrt {
namespace {

constexpr std::size_t max_pattern_matches = 1 << 24;  // patterns times modules
constexpr int max_pattern_steps = 100'000;            // of one match

// Variants that are no sum of the weights and B * A.
constexpr std::array unmergeable_variants{
    "alora_invocation_tokens", "invocation_string", "arrow_config", "kasa_config",
    "layer_replication",       "use_bdlora",        "use_qalora",   "trainable_token_indices"};

// The keys of a member that is an object, in the file's order, which no parsed tree keeps.
std::vector<std::string> keys_in_order(const std::string& json, const std::string& object) {
    std::vector<std::string> keys;
    bool is_inside = false;
    const auto note_key = [&](int depth, nlohmann::json::parse_event_t event, nlohmann::json& key) {
        if (event != nlohmann::json::parse_event_t::key) return true;
        if (depth == 1) is_inside = key.get_ref<const std::string&>() == object;
        if (depth == 2 && is_inside) keys.push_back(key.get<std::string>());
        return false;
    };
    std::ignore = nlohmann::json::parse(json, note_key);
    return keys;
}

// PiSSA, OLoRA, LoftQ and others train on weights that they have changed.
void check_initialization(const Settings& settings) {
    constexpr std::string_view key = "init_lora_weights";
    if (!settings.departs_from({key, 0}) || !settings.departs_from({key, 1})) return;
    if (const auto name = settings.word(key); name == "gaussian" || name == "eva" || name == "orthogonal") return;
    settings.reject(ErrorCode::unsupported, key,
                    "qwenrt needs an adapter for the original weights; save it with PEFT's "
                    "path_initial_model_for_weight_conversion");
}

}  // namespace

PeftConfig::PeftConfig(const std::filesystem::path& path)
    : settings_(Settings::from_json_file(path)),
      rank_patterns_(compile_patterns("rank_pattern")),
      alpha_patterns_(compile_patterns("alpha_pattern")) {
    if (settings_.word("peft_type") != "lora")
        settings_.reject(ErrorCode::unsupported, "peft_type", "qwenrt merges only LORA adapters");
    for (const std::string_view key : unmergeable_variants) {
        if (settings_.departs_from({key}))
            settings_.reject(ErrorCode::unsupported, key, "qwenrt cannot merge this variant of LoRA");
    }
    check_initialization(settings_);
}

std::vector<PeftConfig::Pattern> PeftConfig::compile_patterns(const std::string& object) const {
    settings_.check_compound(object);
    std::vector<Pattern> patterns;
    for (const std::string& pattern : keys_in_order(read_text_file(settings_.source()), object)) {
        const std::string key = fmt::format("{}.{}", object, pattern);
        const std::string whole = fmt::format(R"((*LIMIT_MATCH={})(.*\.)?({})$)", max_pattern_steps, pattern);
        int error = 0;
        PCRE2_SIZE offset = 0;
        const std::shared_ptr<pcre2_code> code(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(whole.data()), whole.size(),
                                                             PCRE2_ANCHORED, &error, &offset, nullptr),
                                               pcre2_code_free);
        if (!code) settings_.reject(ErrorCode::bad_file, key, "its name is not a regular expression");
        patterns.push_back({key, code});
    }
    return patterns;
}

void PeftConfig::check_cost(std::size_t modules) const {
    const std::size_t patterns =
        rank_patterns_.size() + alpha_patterns_.size() + settings_.texts("target_parameters").size();
    if (patterns * modules <= max_pattern_matches) return;
    fail(ErrorCode::unsupported, "{} has {} patterns for {} modules, and the limit of their product is {}",
         settings_.source(), patterns, modules, max_pattern_matches);
}

// The first match counts.
std::string PeftConfig::key_for(const std::string& module, const std::vector<Pattern>& patterns,
                                const std::string& usual) const {
    const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (!match) throw std::bad_alloc();
    for (const auto& [key, code] : patterns) {
        const int result = pcre2_match(code.get(), reinterpret_cast<PCRE2_SPTR>(module.data()), module.size(), 0, 0,
                                       match.get(), nullptr);
        if (result >= 0) return key;
        if (result != PCRE2_ERROR_NOMATCH) settings_.reject(ErrorCode::unsupported, key, "matching it takes too long");
    }
    return usual;
}

int PeftConfig::rank(const std::string& module) const {
    return settings_.integer(key_for(module, rank_patterns_, "r"), 1, max_lora_rank).value_or(8);
}

float PeftConfig::scale(const std::string& module) const {
    const std::string key = key_for(module, alpha_patterns_, "lora_alpha");
    const double alpha = settings_.number(key, -max_lora_alpha, max_lora_alpha).value_or(8);
    const double r = rank(module);
    return static_cast<float>(alpha / (settings_.flag("use_rslora").value_or(false) ? std::sqrt(r) : r));
}

bool PeftConfig::targets_parameter(std::string_view name) const {
    return std::ranges::any_of(settings_.texts("target_parameters"), [&](const std::string& target) {
        return name.ends_with(target) && (name == target || name[name.size() - target.size() - 1] == '.');
    });
}

}  // namespace qwenrt
