#include <set>

#include "core/engine/draft_helpers.h"
#include "core/formats/files.h"
#include "support/mtp_logits.h"
#include "support/temp_folder.h"

namespace qwenrt::test {
namespace {

constexpr const char* with_mtp = "data/tiny-qwen35.gguf";

TEST_CASE("the MTP block's logits match PyTorch's, from a folder, a GGUF file and one that qwenrt wrote") {
    for (const char* path : {"data/tiny-qwen35", with_mtp}) {
        CAPTURE(path);
        check_mtp_logits(load(path).impl().network, 0.002);
        const TempFolder folder;
        quantize(path, folder.path() / "q8.gguf", Quantize::q8_0);
        check_mtp_logits(load(folder.path() / "q8.gguf").impl().network, 0.1);
    }
}

TEST_CASE("the plan counts the MTP block and its cache, unless nothing is to use it") {
    const auto plan = [](ModelOptions options) { return load(with_mtp, std::move(options)).plan().devices.front(); };
    const DevicePlan used = plan({.context = 640, .parallel = 1});
    const DevicePlan unused = plan({.context = 640, .parallel = 1, .speculate = false});
    CHECK(used.layers == unused.layers);
    CHECK(used.cache_bytes - unused.cache_bytes == 640 * 2 * 64 * 2);
    // Its input, queries with their gates, keys, values, output and feed-forward, in F16. The head is the model's.
    CHECK(used.weight_bytes - unused.weight_bytes == 2 * 64 * (128 + 256 + 64 + 64 + 128 + 3 * 32));
    CHECK_FALSE(load(with_mtp, {.draft_model = with_mtp}).impl().network.mtp);
}

TEST_CASE("a model answers without an MTP block that lacks a tensor") {
    const TempFolder folder;
    const std::string name = GENERATE("nextn.enorm", "nextn.eh_proj");
    std::string bytes = read_bytes(with_mtp);
    bytes.at(bytes.find(name)) = 'x';
    folder.write("model.gguf", bytes);
    const std::filesystem::path path = folder.path() / "model.gguf";
    std::string log;
    const Model model = load(path, {.on_log = [&](LogLevel, std::string_view line) { log += line; }});
    // Without its first tensor, a file is taken to have no such block.
    CHECK((log.find(name) != std::string::npos) == (name == "nextn.enorm"));
    CHECK_FALSE(model.impl().network.mtp);
    CHECK(Engine(model).generate(some_tokens(9), sampled(4, 1)).tokens ==
          Engine(load(with_mtp)).generate(some_tokens(9), sampled(4, 1)).tokens);
    CHECK(Model::inspect(path).layers == 4);
    quantize(path, folder.path() / "q8.gguf", Quantize::q8_0);
    CHECK_FALSE(load(folder.path() / "q8.gguf").impl().network.mtp);
}

TEST_CASE("the MTP block gives way where a GPU holds only the model") {
    ModelOptions options{.cache_tokens = 8192, .parallel = 1, .batch = 32, .speculate = false};
    options.gpu_layers = GENERATE(as<int>{}, ModelOptions::automatic, 4);
    options.max_gpu_bytes = 1 << 28;
    const std::uint64_t alone = Model::plan(with_mtp, options).devices.back().bytes();
    options.speculate = true;
    CHECK_THAT(Model::plan(with_mtp, options).summary, ContainsSubstring("the MTP block drafts tokens"));
    options.max_gpu_bytes = alone;
    const Plan plan = Model::plan(with_mtp, options);
    CHECK_THAT(plan.summary, ContainsSubstring("4 of 4 layers on cuda") && ContainsSubstring("no room for the MTP"));
    CHECK(plan.devices.back().bytes() == alone);
}

// The block's residual at the last token, with all rows computed at once. Those at `hits` have no output before them.
std::vector<float> residual_alone(const Network& network, const std::vector<Token>& tokens, const std::set<int>& hits) {
    const int size = static_cast<int>(tokens.size());
    const int width = network.head_shape().width;
    const std::array<Page, 3> pages{0, 1, 2};
    Transformer transformer(network, 1);
    MtpBlock block(network, transformer);
    Batch batch{tokens, {{RowKind::prompt, 0, size, 0, pages, {0, 0, size}}}};
    REQUIRE(transformer.forward(batch, [] { return false; }));
    std::vector<float> outputs(width);
    block.append_model_outputs(transformer.final_residual(batch).first(std::size_t{1} * (size - 1) * width), outputs);
    for (const int hit : hits) std::fill_n(&outputs.at(std::size_t{1} * hit * width), width, 0.0F);
    batch.outputs = {{size - 1, {.hidden = true}}};
    const std::span<const float> residual = block.predict(batch, outputs, false).front().hidden;
    return {residual.begin(), residual.end()};
}

TEST_CASE("the MTP block's cache is whole, after steps without drafts, wrong drafts and a hit on another's pages") {
    const bool is_cancelled = GENERATE(false, true);
    Spy spy;
    const Model model = watched(load_for_drafts(with_mtp, {.context = 192, .batch = 32}), spy);
    Engine engine(model);
    engine.generate(some_tokens(150, 1), sampled(1, 1));  // leaves other keys in every page
    engine.clear_cache();

    std::vector<Token> text = some_tokens(50);
    const RequestId id = engine.submit(text, row_by_row(sampled(is_cancelled ? 100 : 30, 1)));
    for (int step = 0; step < 25; ++step) engine.step();
    if (is_cancelled) engine.cancel(id);
    std::ranges::copy(drain(engine).at(id).tokens, std::back_inserter(text));

    // Of a draft's first pass, by the position of its last row. Later passes are overwritten.
    std::map<int, std::vector<float>> seen;
    bool is_first_pass = true;
    spy.on_results = [&](const Batch& batch, std::span<const RowResult> results) {
        const bool is_pass = !results.empty() && !results.front().hidden.empty();
        if (std::exchange(is_first_pass, !is_pass) && is_pass) {
            seen[batch.segments.front().first_position + batch.rows() - 1] = {results.front().hidden.begin(),
                                                                              results.front().hidden.end()};
        }
    };
    // With three tokens to choose from, some drafts are right and some wrong.
    GenerateOptions options = sampled(40, 1);
    options.logit_bias = {{8, 100.0F}, {9, 100.0F}, {10, 100.0F}};
    const Result result = engine.generate(text, options);
    check_same(result, Engine(load(with_mtp, {.speculate = false})).generate(text, row_by_row(options)));
    CHECK(result.cached_tokens == std::ssize(text) - 1);
    CHECK(result.speculated_tokens > 0);

    REQUIRE(seen.size() >= 4);
    std::ranges::copy(result.tokens, std::back_inserter(text));
    const Model other = load(with_mtp, {.context = 192});
    for (const auto& [position, residual] : seen) {
        CAPTURE(position);
        CHECK(residual ==
              residual_alone(other.impl().network, {&text[0], &text[position + 1]}, {result.cached_tokens}));
    }
}

TEST_CASE("requests that draft with MTP together, short of pages, get their own text") {
    const Model model = load_for_drafts(with_mtp, {.context = 192, .batch = GENERATE(8, 512)});
    Engine crowded(model);
    Engine plain(load(with_mtp, {.speculate = false}));
    std::map<RequestId, Result> expected;
    for (int seed = 1; seed < 6; seed += 2) {
        GenerateOptions options = sampled(40, seed);
        options.logit_bias = {{8, 100.0F}, {9, 100.0F}};
        const std::vector<Token> prompt = some_tokens(40, seed / 4);
        expected[crowded.submit(prompt, options)] = plain.generate(prompt, row_by_row(options));
    }
    int speculated = 0;
    for (const auto& [id, result] : drain(crowded)) {
        check_same(result, expected.at(id));
        speculated += result.speculated_tokens;
    }
    CHECK(speculated > 0);
    CHECK(crowded.status().preemptions > 0);
}

TEST_CASE("an MTP block that is right drafts most of a text that never repeats, in no wasted row") {
    Spy spy;
    int checked_rows = 0;
    spy.on_results = [&](const Batch& batch, std::span<const RowResult> results) {
        checked_rows += results.front().hidden.empty() ? static_cast<int>(batch.outputs.size()) : 0;
    };
    Engine engine(watched(load_for_drafts("data/scripted-mtp.gguf"), spy));
    const Result result = engine.chat({{"user", "Hi"}}, {.sampling = {.temperature = 0.7F}, .max_tokens = 30});
    CHECK(result.text.ends_with(" w27 w28 w29"));
    CHECK(result.speculated_tokens >= 22);
    CHECK(checked_rows == 30);
}

TEST_CASE("an MTP block that predicts nothing soon rests") {
    Spy spy;
    int passes = 0;
    spy.on_results = [&](const Batch&, std::span<const RowResult> results) {
        passes += !results.empty() && !results.front().hidden.empty() ? 1 : 0;
    };
    Engine(watched(load_for_drafts(with_mtp), spy)).generate(some_tokens(20), sampled(400, 1));
    CHECK(passes > 0);
    CHECK(passes < 50);
}

}  // namespace
}  // namespace qwenrt::test
