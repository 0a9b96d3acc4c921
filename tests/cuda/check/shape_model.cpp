// Writes a GGUF file with a Qwen model's shapes, random weights and a made-up vocabulary. It is good for timing only.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>
#include <map>
#include <string>

#include "core/model/config/hybrid.h"
#include "core/model/weights/recipe.h"
#include "core/quantize/gguf_header.h"
#include "core/quantize/gguf_tensors.h"
#include "reference/random_data.h"

namespace qwenrt {
namespace {

struct Shape {
    std::string_view name;
    int width, layers, heads, kv_heads, feed_forward, vocabulary;
    bool tied;
    std::string_view architecture = "qwen2";
    int head_size = width / heads;
    DeltaNetShape delta_net = {};  // its layers are among the others
    ExpertShape experts = {};
};

constexpr int attention_interval = 4;  // of a hybrid

constexpr std::array shapes{Shape{"0.5b", 896, 24, 14, 2, 4864, 151936, true},
                            Shape{"1.5b", 1536, 28, 12, 2, 8960, 151936, true},
                            Shape{"7b", 3584, 28, 28, 4, 18944, 152064, false},
                            Shape{"3.5-2b", 2048, 24, 8, 2, 6144, 248320, true, "qwen35", 256, {18, 16, 16, 128}},
                            Shape{"30b-a3b", 2048, 48, 32, 4, 6144, 151936, false, "qwen3moe", 128, {}, {128, 8, 768}}};

MatrixSource float_vector(const std::vector<float>& values) {
    return {"", {TensorType::f32, static_cast<int>(values.size()), 1}, [values](int first, int count, std::byte* out) {
                std::memcpy(out, &values[first], count * sizeof(float));
            }};
}

// Only the vectors can be read.
std::vector<MatrixSource> list_tensors(const Shape& model, Quantize type) {
    reference::Random random(1);
    Config config{.architecture = std::ranges::find(architectures, model.architecture, &Architecture::name),
                  .shape = {model.width, model.feed_forward, model.heads, model.kv_heads, model.head_size,
                            model.vocabulary, model.layers - model.delta_net.layers},
                  .qkv_bias = model.architecture == "qwen2",
                  .tied_head = model.tied};
    const bool is_hybrid = config.architecture->is_hybrid();
    config.shape.qk_norm = config.architecture->qk_norm;
    config.shape.gates_attention = is_hybrid;
    config.shape.delta_net = model.delta_net;
    config.shape.experts = model.experts;
    config.is_recurrent = recurrent_layers(model.layers, is_hybrid ? attention_interval : 1);
    Weights weights{list_blocks(config, [&](Role role, int /*layer*/, bool has_bias) {
        const std::vector<std::uint64_t> shape = weight_shape(role, config.shape);
        const bool is_stack = shape.size() == 3;
        const auto rows = static_cast<int>(is_stack ? shape[0] * shape[1] : shape[0]);
        const float mean = role == Role::decay_rate ? -1 : 1;
        if (shape.size() == 1) return Weight{role, float_vector(reference::random_floats(random, rows, 0.1F, mean))};
        const TensorType stored = role == Role::convolution || is_router(role) ? TensorType::f32 : TensorType::bf16;
        Weight matrix{role, {"", {stored, rows, static_cast<int>(shape.back())}, nullptr}};
        if (is_stack) matrix.source.experts = model.experts.count;
        if (has_bias) matrix.bias = float_vector(reference::random_floats(random, rows, 0.1F));
        return matrix;
    })};
    apply_recipe(type, config, weights.blocks);
    return gguf_tensors(config, weights);
}

// Byte-level BPE's alphabet, one merge, filler, and an end token.
std::vector<std::string> list_tokens(int count) {
    std::vector<std::string> tokens;
    for (int byte = 0, stand_in = 256; byte < 256; ++byte) {
        const bool printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
        const int point = printable ? byte : stand_in++;
        tokens.push_back(point < 128 ? std::string{char(point)}
                                     : std::string{char(0xc0 | point >> 6), char(0x80 | (point & 63))});
    }
    tokens.emplace_back("th");
    while (std::ssize(tokens) < count - 1) tokens.push_back(fmt::format("word{}", tokens.size()));
    tokens.emplace_back("<|endoftext|>");
    return tokens;
}

GgufHeader describe(const Shape& model) {
    GgufHeader header;
    const auto key = [&](std::string_view name) { return fmt::format("{}.{}", model.architecture, name); };
    header.add<std::string>("general.architecture", std::string(model.architecture));
    header.add<std::string>("general.name", fmt::format("Qwen {} shapes, random weights", model.name));
    header.add<std::uint32_t>(key("context_length"), 32768);
    header.add<std::uint32_t>(key("embedding_length"), model.width);
    header.add<std::uint32_t>(key("block_count"), model.layers);
    header.add<std::uint32_t>(key("feed_forward_length"), model.feed_forward);
    header.add<std::uint32_t>(key("attention.head_count"), model.heads);
    header.add<std::uint32_t>(key("attention.head_count_kv"), model.kv_heads);
    header.add<std::uint32_t>(key("attention.key_length"), model.head_size);
    header.add<std::uint32_t>(key("attention.value_length"), model.head_size);
    header.add<float>(key("attention.layer_norm_rms_epsilon"), 1e-6F);
    header.add<float>(key("rope.freq_base"), 1e6F);
    if (const DeltaNetShape& net = model.delta_net; net.layers > 0) {
        header.add<std::uint32_t>(key("full_attention_interval"), attention_interval);
        header.add<std::uint32_t>(key("ssm.conv_kernel"), convolution_taps);
        header.add<std::uint32_t>(key("ssm.state_size"), net.head_size);
        header.add<std::uint32_t>(key("ssm.group_count"), net.key_heads);
        header.add<std::uint32_t>(key("ssm.time_step_rank"), net.value_heads);
        header.add<std::uint32_t>(key("ssm.inner_size"), net.value_width());
        header.add<std::uint32_t>(key("rope.dimension_count"), model.head_size / 4);
        header.add<std::vector<std::int32_t>>(key("rope.dimension_sections"), {11, 11, 10, 0});
    }
    if (model.experts.count > 0) {
        header.add<std::uint32_t>(key("expert_count"), model.experts.count);
        header.add<std::uint32_t>(key("expert_used_count"), model.experts.used);
        header.add<std::uint32_t>(key("expert_feed_forward_length"), model.experts.feed_forward);
    }

    constexpr std::int32_t normal = 1;
    constexpr std::int32_t control = 3;
    std::vector token_types(model.vocabulary, normal);
    token_types.back() = control;
    header.add<std::string>("tokenizer.ggml.model", "gpt2");
    header.add<std::string>("tokenizer.ggml.pre", "qwen2");
    header.add<std::vector<std::string>>("tokenizer.ggml.tokens", list_tokens(model.vocabulary));
    header.add<std::vector<std::int32_t>>("tokenizer.ggml.token_type", token_types);
    header.add<std::vector<std::string>>("tokenizer.ggml.merges", {"t h"});
    header.add<std::uint32_t>("tokenizer.ggml.eos_token_id", model.vocabulary - 1);
    return header;
}

// Each tensor's size is a multiple of GGUF's alignment, so they follow one another without padding.
void write_model(const Shape& model, Quantize type, const char* path) {
    const std::vector<MatrixSource> tensors = list_tensors(model, type);
    GgufHeader header = describe(model);
    for (const MatrixSource& tensor : tensors) header.add_tensor(tensor);

    std::ofstream file;
    file.exceptions(std::ios::failbit | std::ios::badbit);
    file.open(path, std::ios::binary);
    file << header.bytes();
    // Rows repeat, so that writing goes at the disk's speed.
    constexpr int distinct_rows = 509;
    std::map<std::pair<TensorType, int>, std::vector<std::byte>> pools;
    reference::Random random(1);
    for (const MatrixSource& tensor : tensors) {
        const MatrixShape& shape = tensor.shape;
        if (shape.columns == 1) {
            file.write(reinterpret_cast<const char*>(read_vector(tensor).data()),
                       static_cast<std::streamsize>(shape.bytes()));
            continue;
        }
        std::vector<std::byte>& pool = pools[{shape.type, shape.columns}];
        if (pool.empty()) pool = reference::random_rows(random, {shape.type, distinct_rows, shape.columns});
        for (int left = shape.rows, first = static_cast<int>(random() % distinct_rows); left > 0; first = 0) {
            const int rows = std::min(left, distinct_rows - first);
            file.write(reinterpret_cast<const char*>(&pool[first * shape.row_bytes()]),
                       static_cast<std::streamsize>(rows * shape.row_bytes()));
            left -= rows;
        }
    }
    file.close();
}

}  // namespace
}  // namespace qwenrt

int main(int argc, char** argv) {
    using qwenrt::shapes;
    const std::string_view type = argc == 4 ? argv[2] : "";
    const auto* shape = std::ranges::find(shapes, argc == 4 ? argv[1] : "", &qwenrt::Shape::name);
    if (shape == shapes.end() || (type != "q4_k_m" && type != "bf16")) {
        fmt::print(stderr, "Usage: shape_model 0.5b|1.5b|7b|3.5-2b|30b-a3b q4_k_m|bf16 OUT.gguf\n");
        return 2;
    }
    try {
        qwenrt::write_model(*shape, type == "bf16" ? qwenrt::Quantize::none : qwenrt::Quantize::q4_k_m, argv[3]);
    } catch (const std::ios::failure&) {
        fmt::print(stderr, "shape_model: cannot write {}: {}\n", argv[3], std::strerror(errno));
        return 1;
    }
}
