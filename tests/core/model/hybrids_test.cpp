// Hybrids: their settings and files. The engine's tests compare their logits with transformers'.
#include <fmt/core.h>

#include "core/engine/helpers.h"
#include "core/model/models.h"
#include "core/model/weights/weights.h"
#include "qwenrt/quantize.h"
#include "support/tiny_models.h"

namespace qwenrt::test {
namespace {

// Qwen3.5-27B's shapes, in BF16.
GgufWriter qwen35_27b(std::uint64_t layers = 64) {
    constexpr int bf16 = 30;
    GgufWriter model = gguf_model("qwen35", {layers, 5120, 17408, 24, 4, 248320});
    for (const auto& [key, value] : {std::pair("attention.key_length", 256),
                                     {"rope.dimension_count", 64},
                                     {"ssm.group_count", 16},
                                     {"ssm.time_step_rank", 48},
                                     {"ssm.state_size", 128}}) {
        model.keys[fmt::format("qwen35.{}", key)] = gguf_value(value);
    }
    using Tensors = std::map<std::string, GgufWriter::Tensor>;
    const Tensors attention{{"attn_q.weight", {{12288, 5120}, bf16}}, {"attn_k.weight", {{1024, 5120}, bf16}},
                            {"attn_v.weight", {{1024, 5120}, bf16}},  {"attn_output.weight", {{5120, 6144}, bf16}},
                            {"attn_q_norm.weight", {{256}}},          {"attn_k_norm.weight", {{256}}}};
    const Tensors delta_net{{"attn_qkv.weight", {{10240, 5120}, bf16}},
                            {"attn_gate.weight", {{6144, 5120}, bf16}},
                            {"ssm_alpha.weight", {{48, 5120}, bf16}},
                            {"ssm_beta.weight", {{48, 5120}, bf16}},
                            {"ssm_out.weight", {{5120, 6144}, bf16}},
                            {"ssm_conv1d.weight", {{10240, 4}}},
                            {"ssm_a", {{48}}},
                            {"ssm_dt.bias", {{48}}},
                            {"ssm_norm.weight", {{128}}}};
    model.tensors["output.weight"] = model.tensors["token_embd.weight"];
    for (std::uint64_t layer = 0; layer < layers; ++layer) {
        const std::string block = fmt::format("blk.{}.", layer);
        for (const auto& [name, tensor] : attention) model.tensors.erase(block + name);
        for (const auto& [name, tensor] : layer % 4 == 3 ? attention : delta_net) model.tensors[block + name] = tensor;
        model.tensors.erase(block + "ffn_norm.weight");
        model.tensors[block + "post_attention_norm.weight"] = {{5120}};
    }
    return model;
}

// Rounding is amplified in a few rows, or sends them to other experts.
double median_hybrid_error(const Model& model, const std::filesystem::path& original) {
    const ExpectedLogits expected = expected_logits(original);
    std::vector<double> errors;
    Engine(model).score(expected.tokens, 0, [&](int position, std::span<const float> logits) {
        errors.push_back(relative_error(logits, expected.row(position)));
    });
    std::ranges::sort(errors);
    return errors[errors.size() / 2];
}

TEST_CASE("Qwen3.5-27B's shapes give transformers' count of parameters, and llama.cpp's types") {
    const TempFolder folder;
    const std::filesystem::path path = qwen35_27b().write(folder.path() / "model.gguf");
    const ModelInfo info = Model::inspect(path);
    CHECK(info.parameters == 26'895'998'464);
    CHECK(std::tuple(info.layers, info.delta_net.layers) == std::tuple(64, 48));

    const Checkpoint checkpoint = open_checkpoint(path);
    const Weights weights = find_weights(checkpoint, read_config(checkpoint), Quantize::q4_k_m);
    std::string types;
    for (const Weight* weight : weights.blocks[1].weights())
        types += fmt::format("{} ", traits(weight->source.shape.type).name);
    CHECK(types == "F32 Q4_K Q6_K Q4_K Q4_K F32 F32 F32 F32 Q4_K ");
}

TEST_CASE("a hybrid's settings that qwenrt cannot honour are named") {
    using enum ErrorCode;
    const ModelCopy copy("data/tiny-qwen35moe");
    for (const auto& [key, value, code] : {std::tuple("output_gate_type", R"("sigmoid")", unsupported),
                                           {"attn_output_gate", "false", unsupported},
                                           {"attention_bias", "true", unsupported},
                                           {"norm_topk_prob", "false", unsupported},
                                           {"linear_conv_kernel_dim", "3", unsupported},
                                           {"linear_key_head_dim", "96", unsupported},
                                           {"linear_value_head_dim", "64", unsupported},
                                           {"linear_num_key_heads", "4", bad_file},
                                           {"partial_rotary_factor", "0.02", unsupported},
                                           {"layer_types", R"(["full_attention"])", bad_file},
                                           {"layer_types", R"(["full_attention", "sliding_attention"])", unsupported},
                                           {"layer_types", R"(["linear_attention", "linear_attention"])", unsupported},
                                           {"model_type", R"("qwen4_exp")", unsupported}}) {
        const auto& path = copy.with_config(fmt::format(R"("{}": {})", key, value));
        check_error([&] { Model::inspect(path); }, code, {key});
    }
    for (const auto& [key, value, code] : {std::tuple("ssm.conv_kernel", 3, unsupported),
                                           {"ssm.inner_size", 3072, unsupported},
                                           {"full_attention_interval", 5, unsupported},
                                           {"rope.dimension_count", 512, bad_file},
                                           {"nextn_predict_layers", 4, bad_file}}) {
        GgufWriter gguf = qwen35_27b(4);
        gguf.keys[fmt::format("qwen35.{}", key)] = gguf_value(value);
        check_error([&] { Model::inspect(gguf.write(copy.path() / "model.gguf")); }, code, {key});
    }
}

TEST_CASE("an MTP block is no layer, and no model on its own") {
    for (const char* path : {"data/tiny-qwen35", "data/tiny-qwen35.gguf"}) {
        const Config config = read_config(open_checkpoint(path));
        CHECK(std::tuple(config.shape.mixers(), config.mtp_layers) == std::tuple(4, 1));
        CHECK(config.warnings.empty());
    }
    const TempFolder folder;
    GgufWriter alone = qwen35_27b(0);
    alone.keys["qwen35.block_count"] = gguf_value(65);
    alone.keys["qwen35.nextn_predict_layers"] = gguf_value(1);
    alone.tensors["blk.64.nextn.eh_proj.weight"] = {{5120, 10240}};
    check_error([&] { Model::inspect(alone.write(folder.path() / "mtp.gguf")); }, ErrorCode::unsupported,
                {"only the MTP"});
}

TEST_CASE("a hybrid gives the same logits from a written file as when it is quantized at load") {
    const TempFolder folder;
    const std::string path =
        GENERATE("data/tiny-qwen35", "data/tiny-qwen35.gguf", "data/tiny-qwen35moe", "data/tiny-qwen3next");
    CAPTURE(path);
    quantize(path, folder.path() / "out.gguf", Quantize::q8_0);
    Engine from_file(load(folder.path() / "out.gguf"));
    Engine at_load(load(path, {.quantize = Quantize::q8_0}));
    CHECK((all_logits(from_file, some_tokens(20)) == all_logits(at_load, some_tokens(20))));
    CHECK(median_hybrid_error(from_file.model(), path) < 0.12);  // llama.cpp's is 0.05 to 0.08 on these files
}

TEST_CASE("a folder of packed weights keeps its order of value heads") {
    const ModelCopy copy("data/tiny-qwen35");
    const auto& path = copy.with_config(R"("quantization_config": {"quant_method": "gptq", "bits": 4})");
    CHECK(!read_config(open_checkpoint(path)).shape.delta_net.tiles_key_heads);
    CHECK(median_hybrid_error(load(path), "data/tiny-qwen35") < 1e-4);
}

TEST_CASE("8-bit keys hold where RoPE turns a part of the head") {
    const char* path = "data/tiny-qwen3next.gguf";
    CHECK(median_hybrid_error(load(path, {.key_cache = CacheType::q8_0}), path) < 0.02);
}

TEST_CASE("each hybrid gets its makers' advice for sampling") {
    const auto advice = [](const std::filesystem::path& path) {
        const ModelInfo info = Model::inspect(path);
        const auto text = [](const Sampling& of) {
            return fmt::format("{} {} {} {}", *of.temperature, *of.top_p, *of.top_k, of.presence_penalty.value_or(0));
        };
        return fmt::format("{}, {}", text(info.sampling), text(info.no_think_sampling));
    };
    CHECK(advice("data/tiny-qwen35moe.gguf") == "1 0.95 20 1.5, 0.7 0.8 20 1.5");
    CHECK(advice("data/tiny-qwen3next.gguf") == "0.6 0.95 20 0, 0.7 0.8 20 0");

    const TempFolder folder;
    std::string coder = read_bytes("data/tiny-qwen3next.gguf");
    const std::string thinking = "'<think>\\n", calls = "<function=";
    coder.replace(coder.find(thinking), calls.size(), calls);
    folder.write("coder.gguf", coder);
    CHECK(advice(folder.path() / "coder.gguf") == "1 0.95 40 0, 1 0.95 40 0");

    const ModelCopy copy("data/tiny-qwen35");
    const auto with_file = [&](const char* name, const std::string& text) {
        std::ofstream(copy.path() / name) << text;
        quantize(copy.path(), folder.path() / "out.gguf", Quantize::q8_0, {.overwrite = true});
        CHECK(advice(folder.path() / "out.gguf") == advice(copy.path()));
        return advice(copy.path());
    };
    const char* settings = "generation_config.json";
    const std::string sampled = R"({"do_sample": true, "top_k": 20, "top_p": 0.95)";
    CHECK(with_file(settings, "{}") == "0 1 50 0, 0 1 50 0");
    CHECK(with_file(settings, sampled + R"(, "presence_penalty": 0})") == "1 0.95 20 0, 0.7 0.8 20 0");
    CHECK(with_file(settings, sampled + "}") == "1 0.95 20 1.5, 0.7 0.8 20 1.5");
    CHECK(with_file("chat_template.jinja", "<think>{{ reasoning_effort | default('xhigh') }}") ==
          "1 0.95 20 0, 0.7 0.8 20 1.5");
}

}  // namespace
}  // namespace qwenrt::test
