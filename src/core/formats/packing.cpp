// Which kind of packed weights a folder's settings describe.
#include <algorithm>

#include "core/base/fail.h"
#include "core/formats/fp8_weights.h"
#include "core/formats/packed_weights.h"

namespace qwenrt {
namespace {

constexpr std::string_view remedy = "use a GGUF file, or the unquantized model with --quantize";

// The first of `keys` that is there must be one of `choices`, of which the first is the default.
std::string read_choice(const Settings& settings, const std::vector<std::string>& keys,
                        const std::vector<std::string>& choices, std::string_view what) {
    for (const std::string& key : keys) {
        if (!settings.has(key)) continue;
        std::string value = settings.required_word(key);
        if (std::ranges::count(choices, value) > 0) return value;
        settings.reject(ErrorCode::unsupported, key, fmt::format("qwenrt runs only {}; {}", what, remedy));
    }
    return choices.front();
}

Packing read_section(const Settings& settings, const std::string& section) {
    const bool is_awq =
        read_choice(settings, {section + "quant_method"}, {"gptq", "awq"}, "gptq, awq and fp8") == "awq";
    const int bits = settings.required_integer(section + "bits", 1, 32);
    if (bits != 4 && (is_awq || bits != 8)) {
        settings.reject(ErrorCode::unsupported, section + "bits",
                        fmt::format("qwenrt runs only 4 bits, and 8 for GPTQ; {}", remedy));
    }
    if (is_awq) {
        read_choice(settings, {section + "version", section + "format"}, {"gemm"}, "AWQ's gemm layout");
        return Packing::awq;
    }
    const std::string format = read_choice(settings, {section + "checkpoint_format", section + "format"},
                                           {"gptq", "gptq_v2"}, "the formats gptq and gptq_v2");
    return format == "gptq" ? Packing::gptq : Packing::gptq_v2;
}

}  // namespace

std::optional<Packing> read_packing(const Checkpoint& checkpoint) {
    const Settings& config = checkpoint.settings;
    if (config.has("quantization")) {
        fail(ErrorCode::unsupported, "{} sets \"quantization\", as MLX models do, which qwenrt cannot run; {}",
             config.source(), remedy);
    }
    if (read_fp8_blocks(config)) return std::nullopt;
    if (config.has("quantization_config")) return read_section(config, "quantization_config.");
    const std::filesystem::path own_file = checkpoint.location.folder / "quantize_config.json";
    if (!std::filesystem::exists(own_file)) return std::nullopt;
    return read_section(Settings::from_json_file(own_file), "");
}

}  // namespace qwenrt
