#include <algorithm>
#include <cmath>

#include "core/engine/helpers.h"
#include "core/engine/sequence.h"
#include "core/engine/spy_backend.h"
#include "core/model/transformer.h"
#include "cpu/cpu_backend.h"
#include "support/assigned_network.h"
#include "support/catch.h"
#include "support/tiny_models.h"

namespace qwenrt::test {
namespace {

std::vector<Isa> tiers() {
    std::vector<Isa> tiers{Isa::portable, Isa::avx2, Isa::avxvnni, Isa::avx512, Isa::neon};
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
                                                                       {"data/tiny-qwen2moe", CacheType::f16},
                                                                       {"data/tiny-qwen35moe.gguf", CacheType::f16},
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
    const char* path = GENERATE("data/tiny-qwen2.gguf", "data/tiny-mixed.gguf", "data/tiny-qwen3next");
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

TEST_CASE("logits do not depend on which device has which block") {
    // By block: the embedding, each layer's mixer with its feed-forward or its router and experts, and the head.
    const char* dense = "data/tiny-qwen2.gguf";
    const auto layout = GENERATE_COPY(table<const char*, std::string>({{dense, "00011111"},
                                                                       {dense, "01111111"},
                                                                       {dense, "01111220"},
                                                                       {dense, "01010101"},
                                                                       {dense, "00101210"},
                                                                       {"data/tiny-qwen2moe.gguf", "01101101"},
                                                                       {"data/tiny-qwen3moe.gguf", "00120112"}}));
    const char* path = std::get<0>(layout);
    const std::string& devices = std::get<1>(layout);
    std::array<Budget, 3> cpus;
    const Network network =
        load_assigned(path, {.threads = 1, .device = Device::cpu}, [&](int block, const Budgets& found) {
            const int index = devices.at(block) - '0';
            cpus[index] = found.cpu;
            cpus[index].ordinal = -1 - index;
            return &cpus[index];
        });
    Transformer transformer(network, 1);
    Sequence sequence{.tokens = some_tokens(30), .pages = {0}};
    Batch without_outputs;
    add_segment(without_outputs, sequence, 20);
    REQUIRE(transformer.forward(without_outputs, [] { return false; }));

    transformer.copy_page(0, 1);
    sequence.pages = {1};
    sequence.computed = 20;
    Batch batch{.outputs = {{3, {.logits = true}}, {9, {.logits = true}}}};
    add_segment(batch, sequence, 10);
    REQUIRE(transformer.forward(batch, [] { return false; }));

    Engine engine(load(path));
    const std::vector<float> expected = all_logits(engine, sequence.tokens);
    const std::size_t width = expected.size() / 30;
    CHECK(std::ranges::equal(transformer.results()[0].logits, std::span(expected).subspan(23 * width, width)));
    CHECK(std::ranges::equal(transformer.results()[1].logits, std::span(expected).subspan(29 * width, width)));
}

TEST_CASE("a row can ask for its hidden state alone, which spares the head") {
    Spy spy;
    const Model model = watched(load("data/tiny-qwen2.gguf"), spy);
    Transformer transformer(model.impl().network, 1);
    const Sequence sequence{.tokens = some_tokens(10), .pages = {0}};
    const auto hidden_state = [&](bool with_logits) {
        Batch batch{.outputs = {{7, {.logits = with_logits, .hidden = true}}}};
        add_segment(batch, sequence, 10);
        spy.linears = 0;
        REQUIRE(transformer.forward(batch, [] { return false; }));
        const RowResult& result = transformer.results().front();
        CHECK(spy.linears == 3 * 4 + (with_logits ? 1 : 0));
        CHECK(result.logits.empty() == !with_logits);
        return std::vector(result.hidden.begin(), result.hidden.end());
    };
    CHECK(std::ssize(hidden_state(false)) == model.info().width);
    CHECK((hidden_state(false) == hidden_state(true)));
}

TEST_CASE("256 streams run at once, and each gets the answer that it would get alone") {
    constexpr int streams = ModelOptions::max_parallel;
    const Model model =
        load("data/tiny-llama.gguf", {.context = 16, .cache_tokens = streams * page_tokens, .parallel = streams});
    Engine crowded(model, {.threads = 2});
    const auto prompt = [](int stream) { return std::vector<Token>{stream}; };
    for (int stream = 0; stream < streams; ++stream) crowded.submit(prompt(stream), sampled(3, stream));
    crowded.step();
    CHECK(crowded.status().running == streams);
    Engine alone(model);
    for (int stream = 0; const auto& [id, result] : drain(crowded)) {
        REQUIRE(result.tokens == alone.generate(prompt(stream), sampled(3, stream)).tokens);
        ++stream;
    }
    CHECK(crowded.status().preemptions == 0);
    // The context limits a request, however large the cache is.
    CHECK(alone.generate(some_tokens(10), sampled(100, 1)).tokens.size() == 6);
}

TEST_CASE("a prefill reports its progress, from what was cached") {
    Engine engine(load("data/tiny-llama.gguf", {.batch = 40}));
    std::vector<int> done;
    GenerateOptions options = sampled(3, 1);
    options.on_prefill = [&](const PrefillProgress& progress) {
        done.insert(done.end(), {progress.done_tokens, progress.total_tokens});
    };
    engine.generate(some_tokens(50), options);
    engine.generate(some_tokens(100), options);
    CHECK(done == std::vector{40, 50, 50, 50, 90, 100, 100, 100});
}

TEST_CASE("a prompt's log-probabilities are transformers', and leave the answer as it is") {
    const char* path = "data/tiny-llama.gguf";
    const ExpectedLogits expected = expected_logits(path);
    Engine engine(load(path, {.batch = 80}));
    GenerateOptions options = sampled(GENERATE(0, 3), 1);
    const Result plain = engine.generate(expected.tokens, options);
    options.prompt_logprobs = true;
    options.logprobs = 2;
    const Result result = engine.generate(expected.tokens, options);
    CHECK(result.tokens == plain.tokens);
    REQUIRE(result.prompt_logprobs.size() == expected.tokens.size() - 1);
    for (int position = 0; const ScoredToken& scored : result.prompt_logprobs) {
        const auto row = expected.row(position++).first(engine.model().tokenizer().size());
        double total = 0;
        for (const float logit : row) total += std::exp(logit);
        REQUIRE(scored.token == expected.tokens[position]);
        REQUIRE(scored.logprob == Approx(row[scored.token] - std::log(total)).margin(0.02));
        REQUIRE(scored.likeliest.size() == 2);
    }
}

TEST_CASE("choices differ, repeat with their seed, and share one prefill") {
    Spy spy;
    Engine engine(watched(load("data/tiny-llama.gguf"), spy));
    GenerateOptions options = sampled(6, 1);
    options.cache_salt = "one user";
    options.speculate = false;
    for (options.choice = 0; options.choice < 3; ++options.choice) engine.submit(some_tokens(100), options);
    const auto results = drain(engine);
    CHECK(spy.rows == 100 + 2 + 3 * 5);
    CHECK(results.at(1).tokens != results.at(2).tokens);
    options.choice = 1;
    CHECK(engine.generate(some_tokens(100), options).tokens == results.at(2).tokens);
}

TEST_CASE("a request that bans every token fails alone") {
    Engine engine(load("data/tiny-llama.gguf"));
    GenerateOptions banning = sampled(3, 1);
    for (Token token = 0; token < engine.model().tokenizer().size(); ++token) banning.logit_bias[token] = ban;
    engine.submit({1}, banning);
    banning.logit_bias.erase(7);
    engine.submit({1}, banning);
    const auto results = drain(engine);
    CHECK_THAT(results.at(1).error.value().what(), ContainsSubstring("bans every token"));
    CHECK(results.at(2).tokens == std::vector{7, 7, 7});
}

}  // namespace
}  // namespace qwenrt::test
