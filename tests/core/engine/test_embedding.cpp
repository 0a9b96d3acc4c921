// How texts to embed and to rerank share steps and the cache. The tools' tests compare their values with transformers'.
#include <algorithm>

#include "core/engine/helpers.h"
#include "qwenrt/async_engine.h"
#include "support/catch.h"
#include "support/temp_folder.h"

namespace qwenrt::test {
namespace {

Model load_reranker(const ModelOptions& options = {}) {
    const TempFolder folder;
    std::filesystem::copy("data/tiny-qwen3", folder.path());
    std::filesystem::create_directory(folder.path() / "1_LogitScore");
    folder.write("1_LogitScore/config.json", R"({"true_token_id": 7, "false_token_id": 9})");
    return load(folder.path(), options);
}

// Of 1 to `longest` tokens, since each of these letters is one.
std::vector<std::string> letter_texts(int count, int longest) {
    std::vector<std::string> texts;
    texts.reserve(count);
    for (int index = 0; index < count; ++index) texts.emplace_back(1 + index * 37 % longest, "QXZJ"[index % 4]);
    return texts;
}

TEST_CASE("a vector is the same bits alone and in any batch") {
    const std::vector<std::string> texts = letter_texts(12, 140);
    const EmbedOptions options{.instruction = GENERATE(std::optional<std::string>(), "Find the river by the mill")};
    Engine lone(load("data/tiny-qwen3"));
    std::vector<std::vector<float>> expected;
    for (const std::string& text : texts) {
        expected.push_back(lone.embed({text}, options).vectors.at(0));
        lone.clear_cache();
    }
    CHECK(lone.embed(texts, options).vectors == expected);
    Engine cramped(load("data/tiny-qwen3", {.context = 192, .batch = 23}), {.threads = 2});
    cramped.submit(some_tokens(20), sampled(100, 1));
    CHECK(cramped.embed(texts, options).vectors == expected);
    CHECK(drain(cramped).begin()->second.tokens == lone.generate(some_tokens(20), sampled(100, 1)).tokens);
    CHECK(AsyncEngine(lone.model()).embed(texts, options).next().result->vectors == expected);
}

TEST_CASE("short texts fill each step, whatever `parallel` is, and another request takes turns with them") {
    Engine engine(load("data/tiny-qwen3", {.parallel = 1, .batch = 128}));
    std::vector<int> order;
    int done_before_latecomer = -1;
    const auto on_vector = [&](int index, std::span<const float> /*vector*/) {
        order.push_back(index);
        if (index != 0) return;
        const auto note = [&](const PrefillProgress&) { done_before_latecomer = static_cast<int>(order.size()); };
        engine.submit({2}, {.max_tokens = 0, .on_prefill = note});
    };
    const Result result = engine.embed_tokens(std::vector(400, some_tokens(4)), {.on_vector = on_vector});
    CHECK(done_before_latecomer == 128 / 4);  // it ran in the second step
    CHECK(order.size() == 400);
    CHECK(std::ranges::is_sorted(order));
    CHECK(result.vectors.empty());
    CHECK(result.prompt_tokens == 1600);
}

TEST_CASE("reranking computes the query once, and gives the bits that it would without the cache") {
    Engine engine(load_reranker());
    const std::vector<std::string> documents = letter_texts(5, 100);
    const RerankOptions options{.cache_salt = GENERATE(std::optional<std::string>(), "salt")};
    const Result uncached = engine.rerank("Where?", documents, {.cache_prompt = false});
    CHECK(uncached.cached_tokens == 0);
    const Result first = engine.rerank("Where?", documents, options);
    const Result second = engine.rerank("Where?", documents, options);
    CHECK(first.scores == uncached.scores);
    CHECK(second.scores == uncached.scores);

    const Tokenizer& tokenizer = engine.model().tokenizer();
    const auto closing =
        tokenizer.encode("<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n", {.parse_control = true});
    const int question = engine.rerank("Where?", {""}, options).prompt_tokens - 1 - static_cast<int>(closing.size());
    CHECK(first.cached_tokens >= 4 * question);
    // No document stays in the cache.
    CHECK(engine.rerank("Where?", {documents[2]}, options).cached_tokens == question);
}

TEST_CASE("with a salt, a hit takes the same salt and the whole query") {
    Engine engine(load_reranker());
    const auto cached = [&](const std::string& query, const char* salt) {
        return engine.rerank(query, {"Q"}, {.cache_salt = salt}).cached_tokens;
    };
    const std::string secret = std::string(100, 'Z') + "XX";
    CHECK(cached(secret, "a") == 0);
    CHECK(cached(secret, "b") == 0);
    CHECK(cached(std::string(100, 'Z') + "XQ", "a") == 0);
    CHECK(cached(secret, "a") > 100);
}

TEST_CASE("embedding that is stopped, or whose callback throws, leaves the engine idle") {
    Engine engine(load("data/tiny-qwen3", {.batch = 32}));
    const std::vector<std::string> texts = letter_texts(50, 90);
    std::stop_source stop;
    int delivered = 0;
    const auto stop_soon = [&](int, std::span<const float>) { delivered += stop.request_stop() ? 1 : 0; };
    CHECK(fails_with(ErrorCode::cancelled, [&] { engine.embed(texts, {.on_vector = stop_soon}, stop.get_token()); }));
    CHECK(delivered == 1);
    const auto throws = [](int, std::span<const float>) { throw std::bad_alloc(); };
    CHECK_THROWS_AS(engine.embed(texts, {.on_vector = throws}), std::bad_alloc);
    CHECK(engine.idle());
    CHECK(engine.status().used_tokens == 0);
    CHECK(engine.embed({}).vectors.empty());
}

TEST_CASE("inputs that cannot be embedded are refused before any runs") {
    Engine engine(load("data/tiny-qwen3", {.context = 64}));
    const EmbedOptions watched{.on_vector = [](int, std::span<const float>) { FAIL("one ran"); }};
    CHECK(engine.embed_tokens({some_tokens(64)}).vectors.size() == 1);
    CHECK(fails_with(ErrorCode::context_full, [&] { engine.embed_tokens({{1}, some_tokens(65)}, watched); }));
    const auto is_invalid = [](const auto& work) { return fails_with(ErrorCode::invalid_argument, work); };
    CHECK(is_invalid([&] { engine.embed_tokens({{1}, {344}}, watched); }));
    CHECK(is_invalid([&] { engine.embed_tokens({{1}}, {.instruction = "x"}); }));
    CHECK(is_invalid([&] { engine.embed({"a", ""}, watched); }));
    CHECK(is_invalid([&] { engine.embed({"a", "\xFF"}, watched); }));
    CHECK(is_invalid([&] { engine.embed({"a"}, {.dimensions = 65}); }));
    CHECK(is_invalid([&] { engine.embed({"a"}, {.dimensions = -1}); }));
    CHECK(is_invalid([&] { std::ignore = AsyncEngine(engine.model()).embed({"a"}, watched); }));
    CHECK(fails_with(ErrorCode::unsupported, [&] { engine.rerank("its vocabulary lacks", {"yes and no"}); }));
}

}  // namespace
}  // namespace qwenrt::test
