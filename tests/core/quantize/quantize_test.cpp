// The recipes, and the library's function. tests/tools/test_quantize.py runs the files that it writes.
#include "qwenrt/quantize.h"

#include <thread>

#include "core/formats/gguf.h"
#include "core/model/loading/model_info.h"
#include "core/model/models.h"
#include "qwenrt/output.h"

namespace qwenrt::test {
namespace {

using Counts = std::map<std::string, int>;

Counts types_in(const GgufWriter& model, Quantize recipe) {
    const TempFolder folder;
    const Checkpoint checkpoint = open_checkpoint(model.write(folder.path() / "model.gguf"));
    const Config config = read_config(checkpoint);
    Counts counts;
    for (const TensorInfo& tensor :
         describe_model(checkpoint, config, find_weights(checkpoint, config, recipe)).tensors)
        ++counts[tensor.type];
    return counts;
}

TEST_CASE("the recipes give the types of llama.cpp's files") {
    const GgufWriter small = gguf_model("qwen2", {24, 896, 4864, 14, 2, 151936});  // Qwen2.5-0.5B
    CHECK(types_in(small, Quantize::q4_k_m) ==
          Counts{{"F32", 121}, {"Q5_0", 132}, {"Q8_0", 13}, {"Q4_K", 12}, {"Q6_K", 12}});
    CHECK(types_in(small, Quantize::q5_k_m) ==
          Counts{{"F32", 121}, {"Q5_1", 132}, {"Q8_0", 13}, {"Q5_K", 12}, {"Q6_K", 12}});
    CHECK(types_in(small, Quantize::q6_k) == Counts{{"F32", 121}, {"Q8_0", 145}, {"Q6_K", 24}});

    GgufWriter large = gguf_model("qwen2", {28, 3584, 18944, 28, 4, 152064});  // 7B
    large.tensors["output.weight"] = large.tensors["token_embd.weight"];
    CHECK(types_in(large, Quantize::q4_k_m) == Counts{{"F32", 141}, {"Q4_K", 169}, {"Q6_K", 29}});
    CHECK(types_in(large, Quantize::q4_0) == Counts{{"F32", 141}, {"Q4_0", 197}, {"Q6_K", 1}});
    CHECK(types_in(large, Quantize::q8_0) == Counts{{"F32", 141}, {"Q8_0", 198}});
}

TEST_CASE("shards become one file with the first one's keys") {
    const TempFolder folder;
    const std::filesystem::path output = folder.path() / "out.gguf";
    GgufWriter first = gguf_model("llama");
    first.keys["general.license"] = gguf_value("apache-2.0");
    quantize(first.write(folder.path() / "whole.gguf"), output, Quantize::q8_0);
    const std::string expected = read_bytes(output);
    CHECK(read_gguf(output).metadata.text("general.license") == "apache-2.0");

    GgufWriter second{{{"split.count", gguf_value(2)}, {"split.no", gguf_value(1)}}, std::exchange(first.tensors, {})};
    first.keys["split.count"] = gguf_value(2);
    const std::array shards{first.write(folder.path() / "m-00001-of-00002.gguf"),
                            second.write(folder.path() / "m-00002-of-00002.gguf")};
    std::filesystem::remove(output);
    quantize(shards[1], output, Quantize::q8_0);
    CHECK((read_bytes(output) == expected));
    for (const auto& shard : shards) {
        check_error([&] { quantize(shards[1], shard, Quantize::q8_0); }, ErrorCode::invalid_argument, {"own files"});
    }
}

TEST_CASE("progress comes on the caller's thread, and rises to the total") {
    const TempFolder folder;
    std::vector<Progress> reports;
    bool is_foreign = false;
    const auto on_progress = [&, caller = std::this_thread::get_id()](const Progress& progress) {
        is_foreign |= std::this_thread::get_id() != caller;
        reports.push_back(progress);
    };
    quantize("data/tiny-qwen2", folder.path() / "out.gguf", Quantize::q8_0, {.threads = 3, .on_progress = on_progress});
    CHECK(!is_foreign);
    CHECK(std::ranges::is_sorted(reports, {}, &Progress::done_bytes));
    CHECK(reports.front().done_bytes == 0);
    CHECK(reports.back().done_bytes == Model::inspect(folder.path() / "out.gguf").weight_bytes);
    CHECK(reports.back().done_bytes == reports.back().total_bytes);
}

TEST_CASE("cancelling, however late, leaves the folder as it was") {
    const TempFolder folder;
    const std::filesystem::path output = folder.write("out.gguf", "precious");
    const double share = GENERATE(0, 0.5, 1);
    std::stop_source source;
    const auto on_progress = [&](const Progress& progress) {
        CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
        if (progress.done_bytes >= share * progress.total_bytes) source.request_stop();
    };
    const QuantizeOptions options{
        .threads = 2, .on_progress = on_progress, .stop = source.get_token(), .overwrite = true};
    check_error([&] { quantize("data/tiny-qwen2", output, Quantize::q4_0, options); }, ErrorCode::cancelled,
                {"cancelled"});
    CHECK(read_bytes(output) == "precious");
}

TEST_CASE("a file that takes the name in the meantime is not replaced") {
    const TempFolder folder;
    const std::filesystem::path output = folder.path() / "out.gguf";
    const QuantizeOptions options{.on_progress = [&](const Progress&) { folder.write("out.gguf", "precious"); }};
    check_error([&] { quantize("data/tiny-qwen2", output, Quantize::q8_0, options); }, ErrorCode::invalid_argument,
                {"exists"});
    CHECK(read_bytes(output) == "precious");
    CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE("an output file appears only with all of its bytes") {
    const TempFolder folder;
    const std::filesystem::path path = folder.path() / "out";
    const std::string half = "ab";
    OutputFile file(path, 4);
    file.append(std::as_bytes(std::span(half)));
    check_error([&] { file.commit(); }, ErrorCode::invalid_argument, {"4 bytes", "2"});
    CHECK(!std::filesystem::exists(path));
    file.append(std::as_bytes(std::span(half)));
    file.commit();
    CHECK(read_bytes(path) == "abab");
}

TEST_CASE("no type, and a wrong thread count, are refused") {
    const TempFolder folder;
    const std::filesystem::path output = folder.path() / "out.gguf";
    check_error([&] { quantize("data/tiny-qwen2", output, Quantize::none); }, ErrorCode::invalid_argument, {"q4_k_m"});
    check_error([&] { quantize("data/tiny-qwen2", output, Quantize::q8_0, {.threads = -2}); },
                ErrorCode::invalid_argument, {"-2"});
    CHECK(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace qwenrt::test
