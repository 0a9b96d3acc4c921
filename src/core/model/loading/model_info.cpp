#include "core/model/loading/model_info.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/model/config/generation_defaults.h"
#include "tokenizer/stream_decoder.h"

namespace qwenrt {
namespace {

std::string folder_name(const std::filesystem::path& given) {
    const std::filesystem::path folder = std::filesystem::canonical(given);
    // The Hugging Face cache has models--ORG--NAME/snapshots/COMMIT.
    const std::string repository = folder.parent_path().parent_path().filename().string();
    return repository.starts_with("models--") ? repository.substr(repository.rfind("--") + 2)
                                              : folder.filename().string();
}

std::string model_name(const Checkpoint& checkpoint) {
    const Location& location = checkpoint.location;
    if (location.ollama) return location.ollama->name;
    const std::string bytes = location.format == Format::gguf
                                  ? checkpoint.settings.text("general.name").value_or(location.file.stem().string())
                                  : folder_name(location.folder);
    StreamDecoder decoder;
    const std::string name = decoder.push(bytes);
    return name + decoder.finish();
}

// Only general.file_type tells these mixtures apart. Any other model goes by the type of most of its layers' weights.
std::string quantization_name(const Checkpoint& checkpoint, const Config& config, const Weights& weights) {
    const std::map<int, std::string> mixtures{
        {10, "Q2_K"},   {11, "Q3_K_S"},  {12, "Q3_K_M"}, {13, "Q3_K_L"},   {14, "Q4_K_S"}, {15, "Q4_K_M"},
        {16, "Q5_K_S"}, {17, "Q5_K_M"},  {18, "Q6_K"},   {19, "IQ2_XXS"},  {20, "IQ2_XS"}, {21, "Q2_K_S"},
        {22, "IQ3_XS"}, {23, "IQ3_XXS"}, {24, "IQ1_S"},  {26, "IQ3_S"},    {27, "IQ3_M"},  {28, "IQ2_S"},
        {29, "IQ2_M"},  {30, "IQ4_XS"},  {31, "IQ1_M"},  {38, "MXFP4_MOE"}};
    const auto mixture = mixtures.find(checkpoint.settings.integer("general.file_type", 0, 1 << 16).value_or(0));
    if (mixture != mixtures.end()) return mixture->second;

    std::map<TensorType, std::int64_t> counts;
    for (const BlockSpec& block : std::span(weights.blocks).subspan(1, weights.blocks.size() - 2)) {
        for (const Weight* weight : block.weights()) {
            const MatrixShape& shape = weight->source.shape;
            counts[shape.type] += std::int64_t{shape.rows} * shape.columns;
        }
    }
    const TypeTraits& type =
        traits(std::ranges::max_element(counts, {}, [](const auto& count) { return count.second; })->first);
    if (!type.has_zero_point()) return std::string(type.name);
    return fmt::format("{}-Int{}", config.packing == Packing::awq ? "AWQ" : "GPTQ", type.bits);
}

void add_tensor(ModelInfo& info, const MatrixSource& source) {
    const MatrixShape& shape = source.shape;
    TensorInfo tensor{source.name, std::string(traits(shape.type).name), source.dimensions(), shape.bytes()};
    info.parameters += static_cast<std::uint64_t>(shape.rows) * shape.columns;
    info.weight_bytes += tensor.bytes;
    if (source.experts > 0) info.expert_bytes += tensor.bytes;
    info.tensors.push_back(std::move(tensor));
}

}  // namespace

ModelInfo describe_model(const Checkpoint& checkpoint, const Config& config, const Weights& weights,
                         const LogCallback& on_log) {
    GenerationDefaults defaults = read_generation_defaults(checkpoint);
    for (const std::string& warning : defaults.warnings) {
        if (on_log) on_log(LogLevel::warning, warning);
    }
    const ExpertShape& experts = config.shape.experts;
    const DeltaNetShape& delta_net = config.shape.delta_net;
    ModelInfo info{
        .name = model_name(checkpoint),
        .architecture = std::string(config.architecture->name),
        .format = checkpoint.location.format == Format::gguf ? "gguf" : "safetensors",
        .quantization = quantization_name(checkpoint, config, weights),
        .layers = config.shape.mixers(),
        .width = config.shape.width,
        .feed_forward = experts.count > 0 ? experts.used * experts.feed_forward + experts.shared_feed_forward
                                          : config.shape.feed_forward,
        .heads = config.shape.heads,
        .kv_heads = config.shape.kv_heads,
        .head_size = config.shape.head_size,
        .vocabulary_rows = config.shape.vocabulary_rows,
        .trained_context = config.trained_context,
        .rope_base = static_cast<float>(config.rope.base),
        .tied_head = config.tied_head && config.has_head,
        .sampling = recommended_sampling(checkpoint, config),
        .no_think_sampling = no_think_sampling(checkpoint, config),
        .stop = std::move(defaults.stop),
        .max_tokens = defaults.max_tokens,
        .purpose = config.pooling.purpose(),
        .experts = experts.count,
        .experts_used = experts.used,
        .delta_net = {delta_net.layers, delta_net.key_heads, delta_net.value_heads, delta_net.head_size,
                      delta_net.slot_bytes()},
    };
    const auto add_blocks = [&](bool of_mtp) {
        for (const BlockSpec& block : weights.blocks) {
            for (const Weight* weight : block.weights()) {
                if (block.is_mtp != of_mtp || (config.tied_head && weight->role == Role::head)) continue;
                add_tensor(info, weight->source);
                if (weight->bias) add_tensor(info, *weight->bias);
            }
        }
    };
    add_blocks(/*of_mtp=*/false);
    info.decode_bytes = info.weight_bytes - (config.tied_head ? 0 : info.tensors.front().bytes);
    if (weights.classifier) add_tensor(info, *weights.classifier);
    if (experts.count > 0) info.decode_bytes -= info.expert_bytes / experts.count * (experts.count - experts.used);
    add_blocks(/*of_mtp=*/true);
    if (weights.rope_divisors) add_tensor(info, *weights.rope_divisors);
    return info;
}

}  // namespace qwenrt
