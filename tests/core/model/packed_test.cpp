#include <nlohmann/json.hpp>

#include "core/formats/text_file.h"
#include "core/model/models.h"
#include "core/model/weights/weights.h"
#include "core/tensor/quant_blocks.h"
#include "qwenrt/engine.h"
#include "support/tiny_models.h"

namespace qwenrt::test {
namespace {

namespace fs = std::filesystem;

MatrixSource weight_of(const fs::path& path, Role role, int layer) {
    const Checkpoint checkpoint = open_checkpoint(path);
    for (const BlockSpec& block : find_weights(checkpoint, read_config(checkpoint), Quantize::none).blocks) {
        for (const Weight* weight : block.weights()) {
            if (block.layer == layer && weight->role == role) return weight->source;
        }
    }
    throw std::out_of_range("no such weight");
}

std::vector<float> decoded_rows(const MatrixSource& packed, int first_row, int count) {
    const MatrixSource matrix = as_float32(packed);
    std::vector<std::byte> stored(count * matrix.shape.row_bytes());
    matrix.read_rows(first_row, count, stored.data());
    std::vector<float> values(static_cast<std::size_t>(count) * matrix.shape.columns);
    decode_values(matrix.shape.type, stored.data(), values);
    return values;
}

void overwrite(const fs::path& folder, const std::string& tensor, std::size_t offset, const std::string& bytes) {
    std::fstream file(folder / "model.safetensors", std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(static_cast<std::streamoff>(open_checkpoint(folder).tensors.at(tensor).offset + offset)) << bytes;
}

double worst_error(const fs::path& path, const std::string& original, Quantize quantize = Quantize::none) {
    const ExpectedLogits expected = expected_logits(original);
    double worst = 0;
    Engine(Model::load(path, {.quantize = quantize, .device = Device::cpu}))
        .score(expected.tokens, 0, [&](int position, std::span<const float> logits) {
            worst = std::max(worst, relative_error(logits, expected.row(position)));
        });
    return worst;
}

TEST_CASE("GPTQ and AWQ weights are read without loss, and give transformers' logits") {
    const auto [path, name] = GENERATE(std::pair<std::string, std::string>("data/tiny-gptq4", "GPTQ-Int4"),
                                       std::pair<std::string, std::string>("data/tiny-gptq8", "GPTQ-Int8"),
                                       std::pair<std::string, std::string>("data/tiny-awq", "AWQ-Int4"));
    CAPTURE(path);
    CHECK(Model::inspect(path).quantization == name);
    const MatrixSource down = weight_of(path, Role::down, 1);
    CHECK(traits(down.shape.type).has_zero_point());
    const std::vector<float> expected = read_npy(path + ".down.npy");
    const std::size_t columns = down.shape.columns;
    for (const auto& [first, count] : {std::pair(0, 40), {3, 1}, {13, 22}}) {
        CHECK(std::ranges::equal(decoded_rows(down, first, count),
                                 std::span(expected).subspan(first * columns, count * columns)));
    }
    CHECK(worst_error(path, path) < 0.05);  // activations are rounded to 8 bits
}

TEST_CASE("joined GPTQ matrices whose orders differ run as float32") {
    const ModelCopy copy("data/tiny-gptq4");
    const std::string groups = "model.layers.0.self_attn.k_proj.g_idx";
    const std::vector<int> order = weight_of(copy.path(), Role::key, 0).column_order;
    overwrite(copy.path(), groups, sizeof(int) * order.front(), raw(3));
    overwrite(copy.path(), groups, sizeof(int) * order.back(), raw(0));
    CHECK(weight_of(copy.path(), Role::query, 0).shape.type == TensorType::f32);
    CHECK(weight_of(copy.path(), Role::query, 1).shape.type == TensorType::u4_g32);
    CHECK(worst_error(copy.path(), "data/tiny-gptq4") < 0.2);  // two columns of keys have each other's scales
}

TEST_CASE("GPTQ's settings may be in quantize_config.json") {
    const ModelCopy copy("data/tiny-gptq8");
    JsonTree config = read_json_file(copy.path() / "config.json");
    config.erase("quantization_config");
    copy.write("config.json", config.dump());
    copy.write("quantize_config.json", R"({"bits": 8, "format": "GPTQ_V2"})");
    const auto first_row = [](const fs::path& path) { return decoded_rows(weight_of(path, Role::down, 0), 0, 1); };
    CHECK(first_row(copy.path()) == first_row("data/tiny-gptq8"));
    copy.write("quantize_config.json", R"({"bits": 8})");
    CHECK(first_row(copy.path()) != first_row("data/tiny-gptq8"));
}

TEST_CASE("other quantization, and damaged packed tensors, are named") {
    const ModelCopy copy("data/tiny-gptq4");
    const auto check = [&](ErrorCode code, const std::string& words) {
        check_error([&] { Model::inspect(copy.path()); }, code, {words});
    };
    const auto check_settings = [&](const std::string& members, const std::string& words,
                                    ErrorCode code = ErrorCode::unsupported) {
        copy.with_config(R"("quantization_config": {)" + members + "}");
        check(code, words);
    };
    check_settings(R"("quant_method": "bitsandbytes")", "bitsandbytes");
    check_settings(R"("quant_method": "gptq", "bits": 3)", "bits");
    check_settings(R"("quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin")", "marlin");
    check_settings(R"("quant_method": "awq", "bits": 4, "version": "gemv")", "gemv");
    check_settings(R"("quant_method": "awq", "bits": 4)", "qweight", ErrorCode::bad_file);

    copy.with_config(R"("quantization_config": {"quant_method": "gptq", "bits": 4})");
    overwrite(copy.path(), "model.layers.0.mlp.down_proj.bias", 0, "ab");
    check(ErrorCode::unsupported, "down_proj.bias");
    const std::string groups = "model.layers.0.mlp.up_proj.g_idx";
    overwrite(copy.path(), groups, 0, raw(0) + raw(0) + raw(0) + raw(0) + raw(0));
    check(ErrorCode::unsupported, "multiple of 32");
    overwrite(copy.path(), groups, 0, raw(4));
    check(ErrorCode::bad_file, "outside 0 to 3");
}

TEST_CASE("FP8 weights give transformers' logits, and can be quantized") {
    const std::string path = "data/tiny-fp8";
    CHECK(Model::inspect(path).quantization == "FP8");
    CHECK(worst_error(path, path) < 1e-3);
    CHECK(worst_error(path, path, Quantize::q8_0) < 0.1);
    CHECK(Model::load(path, {.quantize = Quantize::q8_0, .device = Device::cpu}).info().quantization == "Q8_0");
}

TEST_CASE("other FP8, and damaged FP8, are named") {
    const ModelCopy copy("data/tiny-fp8");
    const auto check = [&](const std::string& blocks, ErrorCode code, const std::string& words) {
        copy.with_config(R"("quantization_config": {"quant_method": "fp8", "weight_block_size": )" + blocks + "}");
        check_error([&] { Model::load(copy.path(), {.device = Device::cpu}); }, code, {words});
    };
    for (const char* blocks : {"null", "[128]", "[1, 32]", "[0, 128]"})
        check(blocks, ErrorCode::unsupported, "weight_block_size");
    check("[64, 128]", ErrorCode::bad_file, "weight_scale_inv");
    overwrite(copy.path(), "model.layers.1.mlp.experts.down_proj", 20'000, "\xff");
    check("[128, 128]", ErrorCode::bad_file, "experts.down_proj\" holds a NaN");
}

}  // namespace
}  // namespace qwenrt::test
