#include "core/model/config/config.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/formats/text_file.h"
#include "core/model/models.h"
#include "core/model/weights/weights.h"

namespace qwenrt::test {
namespace {

namespace fs = std::filesystem;

Config config_of(const fs::path& path) { return read_config(open_checkpoint(path)); }

void check_refusal(const fs::path& path, ErrorCode code, const std::vector<std::string>& words) {
    check_error([&] { Model::inspect(path); }, code, words);
}

std::vector<float> values_of(const Sampling& sampling) {
    return {sampling.temperature.value(), static_cast<float>(sampling.top_k.value()), sampling.top_p.value(),
            sampling.min_p.value(), sampling.repeat_penalty.value()};
}

void check_rope(const fs::path& path, const nlohmann::json& expected) {
    const Rope rope = make_rope(config_of(path).rope, 64);
    CHECK(rope.magnitude == Approx(expected["magnitude"].get<double>()).epsilon(1e-6));
    REQUIRE(rope.frequencies.size() == expected["frequencies"].size());
    for (std::size_t pair = 0; pair < rope.frequencies.size(); ++pair) {
        CHECK(rope.frequencies[pair] == Approx(expected["frequencies"][pair].get<double>()).epsilon(1e-6).scale(0));
    }
}

TEST_CASE("RoPE has transformers' frequencies in every spelling") {
    const ModelCopy copy("data/tiny-qwen2");
    for (const nlohmann::json& expected : read_json_file("core/model/rope_cases.json")) {
        INFO(expected["config"].dump());
        JsonTree config = read_json_file("data/tiny-qwen2/config.json");
        config.erase("rope_theta");
        config["max_position_embeddings"] = 32768;
        config.update(expected["config"]);
        copy.write("config.json", config.dump());
        check_rope(copy.path(), expected);

        if (expected["gguf"].is_null()) continue;
        GgufWriter gguf = gguf_model("llama");
        for (const auto& [key, value] : expected["gguf"].items()) {
            gguf.keys["llama.rope." + key] =
                value.is_string() ? gguf_value(value.get<std::string>().c_str()) : gguf_value(value.get<double>());
        }
        check_rope(gguf.write(copy.path() / "model.gguf"), expected);
    }
}

TEST_CASE("YaRN added as Qwen's model cards say keeps the base and lengthens the context") {
    const ModelCopy copy(GENERATE("data/tiny-qwen2", "data/tiny-llama"));
    const float base = Model::inspect(copy.path()).rope_base;
    const ModelInfo info = Model::inspect(copy.with_config(
        R"("rope_scaling": {"factor": 4.0, "original_max_position_embeddings": 4096, "type": "yarn"})"));
    CHECK(info.rope_base == base);
    CHECK(base > 10000);
    CHECK(info.trained_context == 16384);
}

TEST_CASE("RoPE options do what the same settings in config.json do") {
    const ModelCopy copy("data/tiny-qwen2");
    const auto with = [&](const std::string& scaling, const RopeOptions& options) {
        const Config config =
            read_config(open_checkpoint(copy.with_config(R"("rope_scaling": )" + scaling)), {.rope = options});
        const Rope rope = make_rope(config.rope, 64);
        return std::tuple(rope.frequencies, rope.magnitude, config.trained_context);
    };
    using enum RopeScaling;
    const std::string stated = R"({"type": "yarn", "factor": 4, "original_max_position_embeddings": 2048})";
    CHECK(with("null", {.scaling = yarn, .factor = 4, .original_context = 2048}) == with(stated, {}));
    CHECK(with(R"({"type": "yarn", "factor": 2})", {.factor = 4}) == with(R"({"type": "yarn", "factor": 4})", {}));
    CHECK(with(R"({"type": "yarn", "factor": 4})", {.scaling = none}) == with("null", {}));
    CHECK(with("null", {.scaling = yarn, .factor = 2, .beta_fast = 8, .beta_slow = 2}) ==
          with(R"({"type": "yarn", "factor": 2, "beta_fast": 8, "beta_slow": 2})", {}));
    CHECK(with("null", {.factor = 2}) ==
          with(R"({"type": "linear", "factor": 2}, "max_position_embeddings": 8192)", {}));
    CHECK(with("null", {.base = 500}) == with(R"(null, "rope_theta": 500)", {}));
    CHECK(std::get<1>(with(stated, {.attention_factor = 2})) == 2 * std::get<1>(with(stated, {})));

    const auto check_refused = [](const fs::path& path, const RopeOptions& options, const std::string& words) {
        check_error([&] { Model::plan(path, {.rope = options}); }, ErrorCode::invalid_argument, {words});
    };
    check_refused("data/tiny-qwen2.gguf", {.scaling = yarn}, "--rope-scale");
    check_refused("data/tiny-qwen2.gguf", {.factor = 2, .original_context = 9}, "--rope-scaling yarn");
    check_refused("data/tiny-qwen2.gguf", {.scaling = none, .factor = 2}, "no factor");
    check_refused("data/tiny-qwen2.gguf", {.factor = NAN}, "--rope-scale is nan");
    check_refused("data/tiny-llama.gguf", {.factor = 2}, "llama3");
    check_refused("data/tiny-llama", {.factor = 2}, "llama3");
}

TEST_CASE("Hunyuan's alpha gives the base that its GGUF files store") {
    const ModelCopy copy("data/tiny-hunyuan");
    const Config config =
        config_of(copy.with_config(R"("head_dim": 128, "rope_scaling": {"type": "dynamic", "alpha": 1000})"));
    CHECK(static_cast<float>(config.rope.base) == 11158840);
}

TEST_CASE("a config.json as people save it gives the same model") {
    const ModelCopy copy("data/tiny-qwen2");
    const auto summary = [](const fs::path& path) {
        const Config config = config_of(path);
        return std::tuple(config.architecture, config.trained_context, config.tied_head, config.shape.head_size,
                          make_rope(config.rope, 64).frequencies);
    };
    const auto clean = summary(copy.with_config(R"("rope_scaling": {"type": "yarn", "factor": 4})"));

    // Its keys come out sorted.
    JsonTree config = read_json_file(copy.path() / "config.json");
    config.update({{"model_type", "Qwen2"}, {"hidden_act", "SiLU"}, {"norm_type", "RMS"}});
    config["rope_scaling"].update({{"type", "YaRN"}, {"rope_type", nullptr}, {"beta_fast", nullptr}});
    for (const char* key : {"quantization_config", "rope_parameters", "sliding_window", "layer_types", "mlp_bias"}) {
        config[key] = nullptr;
    }
    std::string text = "\uFEFF";
    for (const char byte : config.dump(1, '\t')) text += byte == '\n' ? "\r\n" : std::string(1, byte);
    copy.write("config.json", text + "\r\n");
    CHECK((summary(copy.path()) == clean));
}

TEST_CASE("a config.json field that qwenrt cannot honour is named") {
    const ModelCopy copy("data/tiny-llama");
    const auto check = [&](const std::string& members, const std::string& words,
                           ErrorCode code = ErrorCode::unsupported) {
        check_refusal(copy.with_config(members), code, {words});
    };
    check(R"("model_type": "gemma2")",
          R"("gemma2", but qwenrt runs only these architectures: qwen2, qwen2_moe, qwen3, qwen3_moe, qwen3_next, )"
          "qwen3_5, qwen3_5_moe, hunyuan_v1_dense, llama");
    check(R"("hidden_act": "gelu")", "gelu");
    check(R"("use_cla": true)", "use_cla");
    check(R"("use_qk_norm": true)", "use_qk_norm");
    check(R"("norm_type": "fused")", "norm_type");
    check(R"("rope_scaling": {"type": "dynamic", "alpha": 1000})", "dynamic");
    check(R"("mlp_bias": true)", "mlp_bias");
    check(R"("rope_interleaved": true)", "rope_interleaved");
    check(R"("is_causal": false)", "is_causal");
    check(R"("final_logit_softcapping": 30)", "final_logit_softcapping");
    check(R"("use_bidirectional_attention": true)", "use_bidirectional_attention");
    check(R"("no_rope_layers": [1, 0])", "no_rope_layers");
    CHECK_NOTHROW(Model::inspect(copy.with_config(R"("logit_scale": 1, "alibi": false, "no_rope_layers": [])")));
    check(R"("partial_rotary_factor": 0.5)", "partial_rotary_factor");
    check(R"("rope_scaling": {"type": "dynamic", "factor": 2})", "dynamic");
    check(R"("rope_parameters": {"mrope_section": [1, 2]})", "mrope_section");
    check(R"("rope_scaling": {"factor": 2})", "rope_scaling.type", ErrorCode::bad_file);
    check(R"("rope_scaling": "yarn")", "rope_scaling", ErrorCode::bad_file);
    check(R"("hidden_size": 80)", "multiple of 32");
    check(R"("head_dim": 48)", "head size is 48");
    check(R"("head_dim": 512)", "up to 256");
    check(R"("num_key_value_heads": 3)", "divide", ErrorCode::bad_file);
    check(R"("num_attention_heads": 0)", "num_attention_heads", ErrorCode::bad_file);
    check(R"("num_hidden_layers": 1e18)", "num_hidden_layers", ErrorCode::bad_file);
    check(R"("vocab_size": 1048577)", "1 to 1048576", ErrorCode::bad_file);
    check(R"("rms_norm_eps": "1e-5")", "rms_norm_eps", ErrorCode::bad_file);
    check(R"("rope_parameters": {"rope_theta": null})", "rope_theta", ErrorCode::bad_file);
    check(R"("hidden_size": null)", "missing", ErrorCode::bad_file);
    check(R"("num_hidden_layers": 1)", "model.layers.1.");
    check(R"("num_hidden_layers": 3)", "model.layers.2.", ErrorCode::bad_file);
    check(R"("attention_bias": true)", "q_proj.bias", ErrorCode::bad_file);
    check(R"("vocab_size": 400)", "[344, 64], but the model's settings call for [400, 64]", ErrorCode::bad_file);
}

TEST_CASE("a GGUF key or tensor that qwenrt cannot honour is named") {
    const TempFolder folder;
    const auto check_key = [&](const std::string& key, const std::string& value) {
        GgufWriter gguf = gguf_model("qwen2");
        gguf.keys[key] = value;
        check_refusal(gguf.write(folder.path() / "model.gguf"), ErrorCode::unsupported, {key});
    };
    check_key("general.architecture", gguf_value("mamba"));
    check_key("qwen2.expert_count", gguf_value(8));
    check_key("qwen2.attention.causal", gguf_value(false));
    check_key("qwen2.attention.value_length", gguf_value(32));
    check_key("qwen2.rope.dimension_count", gguf_value(32));
    check_key("qwen2.rope.scaling.type", gguf_value("longrope"));
    check_key("qwen2.final_logit_softcapping", gguf_value(30.0));
    check_key("qwen2.attention.temperature_scale", gguf_value(0.1));
    check_key("qwen2.swin_norm", gguf_value(true));
    check_key("general.type", gguf_value("adapter"));

    const auto check_tensor = [&](const std::string& name, const GgufWriter::Tensor& tensor, ErrorCode code,
                                  const std::string& words) {
        GgufWriter gguf = gguf_model("qwen2");
        gguf.tensors[name] = tensor;
        check_refusal(gguf.write(folder.path() / "model.gguf"), code, {name, words});
    };
    check_tensor("blk.1.ffn_down.weight", {{128, 256}, 34}, ErrorCode::unsupported, "TQ1_0");
    check_tensor("blk.1.ffn_down.weight", {{128, 256}, 35}, ErrorCode::unsupported, "Q4_K_M or Q8_0 file");
    check_tensor("blk.1.ffn_down.weight", {{128, 256}, 999}, ErrorCode::unsupported, "type 999");
    check_tensor("blk.0.attn_q_norm.weight", {{64}}, ErrorCode::unsupported, "no place");
    check_tensor("blk.0.ffn_up.bias", {{256}}, ErrorCode::unsupported, "no place");
    check_tensor("blk.0.attn_k.weight", {{128, 64}}, ErrorCode::bad_file, "[64, 128]");
    check_tensor("output_norm.weight", {{128}, 8}, ErrorCode::bad_file, "Q8_0");
}

TEST_CASE("a GGUF key that qwenrt does not know gives a warning") {
    const TempFolder folder;
    GgufWriter gguf = gguf_model("qwen2");
    gguf.keys["qwen2.use_parallel_residual"] = gguf_value(true);
    gguf.keys["qwen2.novelty"] = gguf_value(1);
    const Config config = config_of(gguf.write(folder.path() / "model.gguf"));
    REQUIRE(config.warnings.size() == 1);
    CHECK_THAT(config.warnings.front(), ContainsSubstring("qwen2.novelty"));
}

TEST_CASE("a sliding window that a layer uses is refused, unless the context is within it") {
    const ModelCopy copy("data/tiny-qwen2");
    const auto context = [&](const std::string& members, int wanted = 0) {
        return Model::plan(copy.with_config(R"("sliding_window": 128, )" + members),
                           {.context = wanted, .device = Device::cpu})
            .context;
    };
    const std::string on = R"("use_sliding_window": true, )";
    CHECK(context(R"("use_sliding_window": false, "max_window_layers": 0)") == 4096);
    CHECK(context(on + R"("max_window_layers": 3)") == 4096);
    CHECK(context(on + R"("max_window_layers": 0, "sliding_window": null)") == 4096);
    CHECK(context(on + R"("max_window_layers": 2, "sliding_window": 4096)") == 4096);
    for (const char* layers :
         {R"("max_window_layers": 2)", R"("layer_types": ["full_attention", "sliding_attention"])"}) {
        check_error([&] { context(on + layers); }, ErrorCode::unsupported, {"sliding_window", "-c 128"});
    }
    CHECK(context(on + R"("max_window_layers": 2)", 128) == 128);
    check_error([&] { context(on + R"("max_window_layers": 2)", 129); }, ErrorCode::unsupported,
                {"sliding_window", "128"});
}

TEST_CASE("the head is the embedding where the file has none") {
    const TempFolder folder;
    GgufWriter gguf = gguf_model("llama");
    const ModelInfo tied = Model::inspect(gguf.write(folder.path() / "model.gguf"));
    gguf.tensors["output.weight"] = gguf.tensors["token_embd.weight"];
    const ModelInfo untied = Model::inspect(gguf.write(folder.path() / "model.gguf"));
    CHECK(tied.tied_head);
    CHECK(!untied.tied_head);
    CHECK(untied.parameters == tied.parameters + 100 * 128);
    CHECK(untied.decode_bytes == tied.weight_bytes);

    const ModelCopy copy("data/tiny-qwen2");
    check_refusal(copy.with_config(R"("tie_word_embeddings": false)"), ErrorCode::bad_file, {"lm_head.weight"});
    const std::string name = R"("model.embed_tokens.weight")";
    std::string weights = read_bytes(copy.path() / "model.safetensors");
    copy.write("model.safetensors", weights.replace(weights.find(name), name.size(), R"("lm_head.weight"           )"));
    CHECK(Model::inspect(copy.with_config(R"("tie_word_embeddings": true)")).tied_head);
}

TEST_CASE("Qwen2.5-0.5B's shapes give its published parameter count") {
    const TempFolder folder;
    const ModelInfo info =
        Model::inspect(gguf_model("qwen2", {24, 896, 4864, 14, 2, 151936}).write(folder.path() / "small.gguf"));
    CHECK(info.parameters == 494'032'768);
    CHECK(info.tensors.size() == 290);
    CHECK(info.head_size == 64);
    CHECK(info.quantization == "BF16");
    CHECK(info.name == "small");
}

TEST_CASE("a llama GGUF's queries and keys come back in transformers' order") {
    const auto qkv_of = [](const fs::path& path) {
        const Checkpoint checkpoint = open_checkpoint(path);
        const Weights weights = find_weights(checkpoint, read_config(checkpoint), Quantize::none);
        std::vector<MatrixSource> parts;
        for (const Weight& part : weights.blocks.at(3).linears()[0]->parts) parts.push_back(part.source);
        return parts;
    };
    const auto rows_of = [](const MatrixSource& matrix, int first_row, int count) {
        std::vector<std::byte> bytes(matrix.shape.row_bytes() * count);
        matrix.read_rows(first_row, count, bytes.data());
        return bytes;
    };
    const auto actual = qkv_of("data/tiny-llama.gguf");
    const auto expected = qkv_of("data/tiny-llama");
    for (const int part : {0, 1, 2}) {
        for (const auto& [first_row, count] : {std::pair(0, 64), {3, 1}, {15, 2}, {21, 38}, {63, 1}}) {
            CHECK((rows_of(actual[part], first_row, count) == rows_of(expected[part], first_row, count)));
        }
    }
}

TEST_CASE("a llama GGUF may have attention biases, which are reordered with their rows") {
    const TempFolder folder;
    GgufWriter gguf = gguf_model("llama", {.layers = 1});
    for (const char* name : {"q", "output"}) gguf.tensors[std::string("blk.0.attn_") + name + ".bias"] = {{128}};
    for (const char* name : {"k", "v"}) gguf.tensors[std::string("blk.0.attn_") + name + ".bias"] = {{64}};
    const fs::path path = gguf.write(folder.path() / "model.gguf");
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(static_cast<std::streamoff>(open_checkpoint(path).tensors.at("blk.0.attn_k.bias").offset));
    file << raw(1.0F) << raw(2.0F) << raw(3.0F) << std::flush;

    const Checkpoint checkpoint = open_checkpoint(path);
    const BlockSpec mixer = find_weights(checkpoint, read_config(checkpoint), Quantize::none).blocks.at(1);
    std::vector<float> expected(64);
    expected[0] = 1;
    expected[32] = 2;
    expected[1] = 3;
    CHECK(read_vector(mixer.linears()[0]->parts.at(1).bias.value()) == expected);
    CHECK(mixer.linears()[1]->parts.at(0).bias);
}

TEST_CASE("sampling follows a GGUF's own values, then its family's") {
    const TempFolder folder;
    const auto sampling = [&](const GgufWriter& gguf) {
        return values_of(Model::inspect(gguf.write(folder.path() / "model.gguf")).sampling);
    };
    CHECK(sampling(gguf_model("llama")) == std::vector<float>{0, 50, 1, 0, 1});
    GgufWriter gguf = gguf_model("qwen2");
    CHECK(sampling(gguf) == std::vector<float>{0.7F, 20, 0.8F, 0, 1.1F});
    gguf.keys["tokenizer.ggml.tokens"] = gguf_list({"a", "<｜begin▁of▁sentence｜>"});
    CHECK(sampling(gguf) == std::vector<float>{0.6F, 50, 0.95F, 0, 1});
    gguf.keys["general.sampling.temp"] = gguf_value(0.25);
    gguf.keys["general.sampling.top_k"] = gguf_value(-1);
    CHECK(sampling(gguf) == std::vector<float>{0.25F, 0, 0.95F, 0, 1});
}

TEST_CASE("sampling follows generation_config.json as transformers does, then the family's") {
    const ModelCopy copy("data/tiny-qwen2");
    const auto sampling = [&] { return values_of(Model::inspect(copy.path()).sampling); };
    CHECK(sampling() == std::vector<float>{0, 50, 1, 0, 1});
    copy.write("generation_config.json",
               R"({"do_sample": true, "top_p": 0.9, "top_k": null, "repetition_penalty": 1.05})");
    CHECK(sampling() == std::vector<float>{1, 50, 0.9F, 0, 1.05F});
    copy.write("generation_config.json", R"({"do_sample": true, "temperature": -1})");
    check_error(sampling, ErrorCode::bad_file, {"generation_config.json", "temperature"});
    fs::remove(copy.path() / "generation_config.json");
    CHECK(sampling() == std::vector<float>{0.7F, 20, 0.8F, 0, 1.1F});
    copy.write("tokenizer_config.json", R"({"bos_token": {"content": "<｜begin▁of▁sentence｜>"}})");
    CHECK(sampling() == std::vector<float>{0.6F, 50, 0.95F, 0, 1});
}

}  // namespace
}  // namespace qwenrt::test
