// Mixtures of experts: their settings, files and plans. The engine's tests compare their logits with transformers'.
#include <fmt/core.h>

#include "core/engine/helpers.h"
#include "core/model/models.h"
#include "core/model/planning/planner.h"
#include "core/model/weights/stacking.h"
#include "core/model/weights/weights.h"
#include "qwenrt/quantize.h"
#include "support/tiny_models.h"

namespace qwenrt::test {
namespace {

// Qwen3-30B-A3B's shapes, in Q4_K.
GgufWriter qwen3_30b(std::uint64_t layers = 48) {
    constexpr int q4_k = 12;
    GgufWriter model = gguf_model("qwen3moe", {layers, 2048, 6144, 32, 4, 151936});
    for (const auto& [key, value] : {std::pair("expert_count", 128),
                                     {"expert_used_count", 8},
                                     {"expert_feed_forward_length", 768},
                                     {"attention.key_length", 128}}) {
        model.keys[std::string("qwen3moe.") + key] = gguf_value(value);
    }
    model.tensors["output.weight"] = model.tensors["token_embd.weight"] = {{151936, 2048}, q4_k};
    for (std::uint64_t layer = 0; layer < layers; ++layer) {
        const auto name = [&](const char* part) { return fmt::format("blk.{}.{}.weight", layer, part); };
        for (const char* dense : {"ffn_gate", "ffn_up", "ffn_down"}) model.tensors.erase(name(dense));
        model.tensors[name("attn_q")] = {{4096, 2048}, q4_k};
        model.tensors[name("attn_k")] = model.tensors[name("attn_v")] = {{512, 2048}, q4_k};
        model.tensors[name("attn_output")] = {{2048, 4096}, q4_k};
        model.tensors[name("attn_q_norm")] = model.tensors[name("attn_k_norm")] = {{128}};
        model.tensors[name("ffn_gate_inp")] = {{128, 2048}};
        model.tensors[name("ffn_gate_exps")] = model.tensors[name("ffn_up_exps")] = {{128, 768, 2048}, q4_k};
        model.tensors[name("ffn_down_exps")] = {{128, 2048, 768}, q4_k};
    }
    return model;
}

TEST_CASE("Qwen3-30B-A3B's shapes give its published counts, and a step reads only the experts that it uses") {
    const TempFolder folder;
    GgufWriter gguf = qwen3_30b();
    const ModelInfo info = Model::inspect(gguf.write(folder.path() / "model.gguf"));
    CHECK(info.parameters == 30'532'122'624);
    CHECK(std::tuple(info.experts, info.experts_used, info.feed_forward) == std::tuple(128, 8, 8 * 768));
    const std::uint64_t one_expert = 3 * 768 * 2048 * 144 / 256;
    CHECK(info.expert_bytes == one_expert * 128 * 48);
    CHECK(info.decode_bytes == info.weight_bytes - info.tensors.front().bytes - one_expert * 120 * 48);

    gguf.keys.erase("qwen3moe.expert_feed_forward_length");
    CHECK(Model::inspect(gguf.write(folder.path() / "early.gguf")).parameters == info.parameters);
}

TEST_CASE("GPUs take the mixers first, then room to stream the CPU's experts, then experts") {
    const TempFolder folder;
    const std::filesystem::path path = qwen3_30b().write(folder.path() / "model.gguf");
    const Checkpoint checkpoint = open_checkpoint(path);
    const Config config = read_config(checkpoint);
    const ModelSizes sizes = sizes_of(config, find_weights(checkpoint, config, Quantize::none).blocks, {});
    // A layer's attention takes 10.125 MiB, its cache 8, its router 1 and its experts 324. The head and the embedding
    // take 167 each. Streaming takes twice the 216 of the gates and ups, and each 512 rows take 50.
    const Footprint footprint{
        [](const MatrixShape& matrix) { return matrix.bytes(); },
        [](const DeviceShape& shape) { return 2 * shape.borrowed_bytes + (50 << 20) / 512 * shape.max_rows; }};
    // Each device as LAYERS/EXPERT_LAYERS, then the rows of a step, and those from which it streams.
    const auto plan = [&](const std::vector<std::uint64_t>& gpu_mib, PlanRequest request = {},
                          std::uint64_t ram_mib = 32'000, float share = 0) {
        Budgets budgets{{"cpu", "", footprint, ram_mib << 20}};
        for (const std::uint64_t mib : gpu_mib)
            budgets.gpus.push_back({"gpu", "", footprint, mib << 20, static_cast<int>(budgets.gpus.size()), share});
        request.least_tokens = 4096;
        request.most_tokens = 1 << 18;
        const Placement placement = place(sizes, budgets, request);
        if (!placement.fits()) return std::string("too large");
        std::string text;
        for (const auto& [budget, shape, own] : placement.devices)
            text += fmt::format("{}={}/{} ", budget.name, own.layers, own.expert_layers);
        return fmt::format("{}{} {}", text, placement.devices[0].shape.max_rows, placement.least_streamed_rows);
    };
    constexpr int bare = 167 + 918;
    CHECK(plan({80'000}) == "gpu=48/48 2048 0");
    CHECK(plan({bare + 48 * 324 + 50}) == "cpu=0/0 gpu=48/48 512 0");
    CHECK(plan({bare + 48 * 324 + 49}) == "cpu=0/2 gpu=48/46 2048 256");
    CHECK(plan({bare + 632 + 20 * 324}) == "cpu=0/28 gpu=48/20 2048 256");
    CHECK(plan({bare + 631}) == "cpu=0/48 gpu=48/0 1024 256");
    CHECK(plan({bare + 481}) == "cpu=0/47 gpu=48/1 1024 0");
    CHECK(plan({167 + 192 + 50}) == "cpu=38/48 gpu=10/0 512 0");
    CHECK(plan({8000, 8000}) == "cpu=0/5 gpu=26/21 gpu=22/22 2048 256");
    // Short of RAM, the GPU gives up streaming to hold more experts.
    CHECK(plan({8000}, {}, 9000) == "cpu=0/27 gpu=48/21 512 0");
    CHECK(plan({8000}, {}, 8900) == "too large");

    SECTION("as many threads would beat the bus") {
        CHECK(plan({8000}, {.threads = 32}) == "cpu=0/27 gpu=48/21 1024 0");
    }
    SECTION("as flags say") {
        CHECK(plan({80'000}, {.cpu_expert_layers = ModelOptions::all_layers}) == "cpu=0/48 gpu=48/0 2048 256");
        CHECK(plan({8000}, {.cpu_expert_layers = 27}) == "cpu=0/27 gpu=48/21 1024 0");
        CHECK(plan({8000}, {.cpu_expert_layers = 26}) == "too large");
        CHECK(plan({80'000}, {.batch = 100, .cpu_expert_layers = 1}) == "cpu=0/1 gpu=48/47 100 0");
        CHECK(plan({8000, 8000}, {}, 32'000, 1) == "cpu=0/5 gpu=26/21 gpu=22/22 2048 256");
        CHECK(plan({9000, 9000}, {.cpu_expert_layers = 24}, 32'000, 1) == "cpu=0/24 gpu=24/0 gpu=24/24 2048 256");
        CHECK(plan({8000}, {.gpu_layers = ModelOptions::all_layers}) == plan({8000}));
    }
    SECTION("and on the CPU alone, long steps come before a long context") {
        CHECK(plan({}) == "cpu=48/48 2048 0");
        CHECK(plan({}, {}, 167 + bare + 48 * 324 + 199) == "cpu=48/48 1024 0");
    }
}

TEST_CASE("routers and shared experts stay with their mixers, and the CPU gets only the routed experts") {
    const std::string path = GENERATE("data/tiny-qwen3moe", "data/tiny-qwen2moe.gguf", "data/tiny-qwen35moe.gguf");
    const Checkpoint checkpoint = open_checkpoint(path);
    const Config config = read_config(checkpoint);
    const Footprint footprint{[](const MatrixShape& matrix) { return matrix.bytes(); },
                              [](const DeviceShape& /*shape*/) { return 0; }};
    const Placement placement =
        place(sizes_of(config, find_weights(checkpoint, config, Quantize::none).blocks, {}),
              {{"cpu", "", footprint, 1 << 30}, {{"gpu", "", footprint, 1 << 30, 0}}},
              {.least_tokens = 64, .most_tokens = 64, .cpu_expert_layers = ModelOptions::all_layers});
    const ModelInfo info = Model::inspect(path);
    CHECK(placement.devices.front().plan.weight_bytes == info.tensors.front().bytes + info.expert_bytes);
    CHECK(placement.devices.front().shape.feed_forward == 0);
}

TEST_CASE("ways of routing that qwenrt lacks are named") {
    const ModelCopy copy("data/tiny-qwen2moe");
    const auto check = [&](const std::string& key, const std::string& value, ErrorCode code = ErrorCode::unsupported) {
        check_error([&] { Model::plan(copy.with_config(fmt::format(R"("{}": {})", key, value))); }, code, {key});
    };
    check("mlp_only_layers", "[1]");
    check("decoder_sparse_step", "2");
    check("qkv_bias", "false");
    check("moe_intermediate_size", "48");
    check("num_experts_per_tok", "4", ErrorCode::bad_file);
    check("num_experts", "0", ErrorCode::bad_file);
    check_error([&] { Model::plan(copy.with_config(R"("use_sliding_window": true, "sliding_window": 64)")); },
                ErrorCode::unsupported, {"sliding_window"});
    check_error(
        [&] { quantize(copy.with_config(R"("norm_topk_prob": true)"), copy.path() / "out.gguf", Quantize::q8_0); },
        ErrorCode::unsupported, {"norm_topk_prob"});
    CHECK(Model::inspect(copy.with_config(R"("num_experts": null, "num_local_experts": 3)")).experts == 3);

    for (const auto& [key, value] : {std::pair("expert_gating_func", gguf_value(2)),
                                     {"expert_weights_scale", gguf_value(2.5)},
                                     {"expert_weights_norm", gguf_value(false)},
                                     {"expert_group_count", gguf_value(8)},
                                     {"leading_dense_block_count", gguf_value(1)}}) {
        GgufWriter gguf = qwen3_30b(1);
        gguf.keys[std::string("qwen3moe.") + key] = value;
        check_error([&] { Model::inspect(gguf.write(copy.path() / "model.gguf")); }, ErrorCode::unsupported, {key});
    }
}

TEST_CASE("experts that cannot be stacked are named") {
    const ModelCopy copy("data/tiny-qwen3moe");
    check_error([&] { Model::inspect(copy.with_config(R"("num_experts": 4)")); }, ErrorCode::bad_file, {"mlp.gate"});
    const MatrixSource plain{"plain", {TensorType::u4_g32, 32, 32}};
    const MatrixSource wider{"wider", {TensorType::u8_g32, 32, 32}};
    const MatrixSource sorted{"sorted", plain.shape, nullptr, {1, 0}};
    check_error([&] { stacked("", {plain, wider}); }, ErrorCode::unsupported, {"wider", "U8_G32"});
    check_error([&] { stacked("", {plain, sorted}); }, ErrorCode::unsupported, {"sorted", "desc_act"});
}

TEST_CASE("quantized experts give the same logits from a written file, and their routers stay float32") {
    const TempFolder folder;
    const std::string path = GENERATE("data/tiny-qwen2moe", "data/tiny-qwen2moe.gguf", "data/tiny-qwen3moe");
    CAPTURE(path);
    quantize(path, folder.path() / "out.gguf", Quantize::q8_0);
    Engine from_file(load(folder.path() / "out.gguf"));
    Engine at_load(load(path, {.quantize = Quantize::q8_0}));
    const ExpectedLogits expected = expected_logits(path);
    const std::vector<float> logits = all_logits(from_file, expected.tokens);
    CHECK((logits == all_logits(at_load, expected.tokens)));
    // Rounding sends a few rows to other experts, so the median judges.
    std::vector<double> errors;
    for (int position = 0; position < std::ssize(expected.tokens); ++position) {
        const std::span<const float> row = expected.row(position);
        errors.push_back(relative_error(std::span(logits).subspan(position * row.size(), row.size()), row));
    }
    std::ranges::sort(errors);
    CHECK(errors[errors.size() / 2] < 0.05);
    CHECK(from_file.model().info().tied_head == (path == "data/tiny-qwen3moe"));  // as llama.cpp allows
    for (const TensorInfo& tensor : from_file.model().info().tensors) {
        const bool is_exact = tensor.shape.size() == 1 || tensor.name.find("ffn_gate_inp") != std::string::npos;
        CHECK(tensor.type == (is_exact ? "F32" : "Q8_0"));
    }
}

TEST_CASE("the template tells which advice a Qwen3 file without its own gets") {
    const TempFolder folder;
    const auto advice = [&](const char* chat_template) {
        GgufWriter gguf = qwen3_30b(1);
        gguf.keys["tokenizer.chat_template"] = gguf_value(chat_template);
        const ModelInfo info = Model::inspect(gguf.write(folder.path() / "model.gguf"));
        CHECK(info.no_think_sampling.temperature == 0.7F);
        return std::tuple(*info.sampling.temperature, *info.sampling.top_p, *info.sampling.repeat_penalty);
    };
    CHECK(advice("<think>") == std::tuple(0.6F, 0.95F, 1.0F));
    CHECK(advice("<tool_call>") == std::tuple(0.7F, 0.8F, 1.0F));
    CHECK(advice("<tool_call><function=") == std::tuple(0.7F, 0.8F, 1.05F));
}

}  // namespace
}  // namespace qwenrt::test
