#include <algorithm>

#include "core/engine/helpers.h"
#include "core/engine/sequence.h"
#include "core/model/transformer.h"
#include "cpu/cpu_backend.h"
#include "support/catch.h"
#include "support/tiny_models.h"

namespace qwenrt::test {
namespace {

std::vector<Isa> tiers() {
    std::vector<Isa> tiers{Isa::portable, Isa::avx2, Isa::avxvnni, Isa::avx512};
    std::erase_if(tiers, [](Isa isa) { return !cpu::supports(isa); });
    return tiers;
}

// For the worst position. A tier may round activations to 8 bits for quantized weights, and to BF16 for BF16 ones.
double tolerance(std::string_view model) {
    if (model.starts_with("data/tiny-mixed")) return 0.05;
    return model.starts_with("data/tiny-qwen2") ? 0.02 : 0.001;
}

TEST_CASE("logits match transformers") {
    const std::string path = GENERATE(from_range(tiny_models));
    const Isa isa = GENERATE(from_range(tiers()));
    CAPTURE(path, cpu::isa_name(isa));
    const ExpectedLogits expected = expected_logits(path);
    Engine engine(load(path, {.isa = isa}));
    int positions = 0;
    double worst = 0;
    engine.score(expected.tokens, 0, [&](int position, std::span<const float> logits) {
        REQUIRE(position == positions++);
        worst = std::max(worst, relative_error(logits, expected.row(position)));
    });
    CHECK(positions == std::ssize(expected.tokens));
    CHECK(worst < tolerance(path));
}

TEST_CASE("logits are identical across threads, batch sizes and cache hits") {
    // 8-bit keys have a centre in tiny-qwen2, and rescaled norms in tiny-qwen3.
    const auto [path, cache] = GENERATE(table<std::string, CacheType>({{"data/tiny-qwen2", CacheType::f16},
                                                                       {"data/tiny-llama.gguf", CacheType::f16},
                                                                       {"data/tiny-mixed.gguf", CacheType::f16},
                                                                       {"data/tiny-qwen2", CacheType::q8_0},
                                                                       {"data/tiny-qwen3", CacheType::q8_0}}));
    const Isa isa = GENERATE(from_range(tiers()));
    CAPTURE(path, cache, cpu::isa_name(isa));
    const std::vector<Token> tokens = some_tokens(140);
    Engine engine(load(path, with_cache(cache, {.isa = isa})));
    const std::vector<float> cold = all_logits(engine, tokens);

    for (const auto& [batch, threads] : {std::pair{1, 1}, {7, 2}, {33, 3}, {512, 4}}) {
        CAPTURE(batch, threads);
        Engine other(load(path, with_cache(cache, {.batch = batch, .isa = isa})), {.threads = threads});
        CHECK((all_logits(other, tokens) == cold));
    }
    for (const int first : {64, 101, 139}) {
        CAPTURE(first);
        const auto expected = std::span(cold).subspan(first * cold.size() / tokens.size());
        CHECK(std::ranges::equal(all_logits(engine, tokens, first), expected));
        engine.clear_cache();
        CHECK(std::ranges::equal(all_logits(engine, tokens, first), expected));
    }
}

TEST_CASE("neighbours and preemption change neither text nor logits") {
    const char* path = GENERATE("data/tiny-qwen2.gguf", "data/tiny-mixed.gguf");
    const int context = GENERATE(256, 1024);  // four pages for requests that need fourteen, then plenty
    const CacheType cache = GENERATE(CacheType::f16, CacheType::q8_0);
    CAPTURE(path, context, cache);
    Engine alone(load(path, with_cache(cache)));
    Engine crowded(load(path, with_cache(cache, {.context = context, .batch = 24})), {.threads = 2});
    std::map<RequestId, Result> expected;
    std::vector<Token> last;
    for (int request = 0; request < 5; ++request) {
        last = some_tokens(20 + 19 * request, request % 3);
        alone.clear_cache();
        expected[crowded.submit(last, sampled(90, request))] = alone.generate(last, sampled(90, request));
    }
    const auto results = drain(crowded);
    REQUIRE(results.size() == expected.size());
    for (const auto& [id, result] : results) {
        CHECK(result.tokens == expected[id].tokens);
        CHECK(result.text == expected[id].text);
    }

    // The entries that decoding in a crowd left in the cache equal those of a lone prefill.
    const std::vector<Token>& generated = results.rbegin()->second.tokens;
    last.insert(last.end(), generated.begin(), generated.end());
    alone.clear_cache();
    const int end = static_cast<int>(last.size()) - 1;
    CHECK((all_logits(crowded, last, end) == all_logits(alone, last, end)));
}

// Deals a model's layers to stages, each of which has a backend of its own.
std::vector<Stage> split_model(const char* path, const std::vector<int>& layers_by_stage) {
    std::vector<Stage> stages;
    for (int first = 0; const int layers : layers_by_stage) {
        const Model model = load(path);
        Stage& stage = stages.emplace_back(std::move(const_cast<Stage&>(model.impl().stages.front())));
        stage.layers.erase(stage.layers.begin(), stage.layers.begin() + first);
        stage.layers.resize(layers);
        if (stages.size() < layers_by_stage.size()) stage.head.reset();
        first += layers;
    }
    return stages;
}

TEST_CASE("stages do not change logits") {
    const char* path = "data/tiny-qwen2.gguf";
    const auto stages = split_model(path, GENERATE(std::vector{1, 2}, std::vector{0, 3}, std::vector{0, 2, 1, 0}));
    Transformer transformer(stages, 1);
    Sequence sequence{.tokens = some_tokens(30), .pages = {0}};
    Batch without_outputs;
    add_segment(without_outputs, sequence, 20);
    REQUIRE(transformer.forward(without_outputs, [] { return false; }));

    transformer.copy_page(0, 1);
    sequence.pages = {1};
    sequence.computed = 20;
    Batch batch{.outputs = {{.row = 3}, {.row = 9}}};
    add_segment(batch, sequence, 10);
    REQUIRE(transformer.forward(batch, [] { return false; }));

    Engine engine(load(path));
    const std::vector<float> expected = all_logits(engine, sequence.tokens);
    const std::size_t width = expected.size() / 30;
    CHECK(std::ranges::equal(transformer.logits(0), std::span(expected).subspan(23 * width, width)));
    CHECK(std::ranges::equal(transformer.logits(1), std::span(expected).subspan(29 * width, width)));
}

}  // namespace
}  // namespace qwenrt::test
