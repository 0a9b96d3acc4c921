#include <chrono>
#include <cmath>
#include <thread>

#include "core/engine/helpers.h"
#include "core/engine/spy_backend.h"
#include "support/catch.h"

namespace qwenrt::test {
namespace {

constexpr const char* tiny = "data/tiny-qwen2.gguf";  // three layers

std::vector<Token> undisturbed(const std::vector<Token>& prompt, const GenerateOptions& options) {
    return Engine(load(tiny)).generate(prompt, options).tokens;
}

TEST_CASE("a second turn computes only its new tokens, with the text of a cold cache") {
    Spy spy;
    Engine engine(watched(load(tiny, {.context = 192}), spy));
    std::vector<Token> prompt = some_tokens(130);
    const Result first = engine.generate(prompt, sampled(20, 1));
    CHECK(first.prompt_tokens == 130);
    CHECK(first.cached_tokens == 0);

    prompt.insert(prompt.end(), first.tokens.begin(), first.tokens.end());
    prompt.insert(prompt.end(), 10, 5);
    spy.rows = 0;
    GenerateOptions row_by_row = sampled(20, 2);
    row_by_row.speculate = false;
    const Result second = engine.generate(prompt, row_by_row);
    CHECK(second.cached_tokens == 149);
    CHECK(spy.rows == 11 + 19);
    CHECK(second.tokens == undisturbed(prompt, sampled(20, 2)));
    CHECK(second.tokens != undisturbed(prompt, sampled(20, 4)));
}

TEST_CASE("requests submitted together share their common prefix") {
    Spy spy;
    Engine engine(watched(load(tiny), spy));
    for (Token last = 0; last < 6; ++last) {
        std::vector<Token> prompt = some_tokens(100);
        prompt.push_back(last);
        engine.submit(prompt, sampled(1, 0));
    }
    CHECK(engine.step().size() == 1);
    CHECK(engine.step().size() == 5);
    CHECK(spy.rows == 106);
}

TEST_CASE("requests beyond `parallel` wait in order") {
    Engine engine(load(tiny), {.parallel = 2});
    std::vector<RequestId> ids;
    for (int request = 0; request < 3; ++request) ids.push_back(engine.submit(some_tokens(5, request), sampled(1, 0)));
    CHECK(engine.step().size() == 2);
    CHECK(engine.status().waiting == 1);
    CHECK(engine.step().at(0).id == ids[2]);
    CHECK(engine.idle());
    CHECK(engine.step().empty());
}

TEST_CASE("the status follows requests and their pages") {
    Engine engine(load(tiny, {.context = 128}), {.prefill_chunk = 8});
    const RequestId first = engine.submit(some_tokens(10), sampled(100, 0));
    engine.step();
    const RequestId second = engine.submit(some_tokens(60, 1), sampled(60, 1));
    engine.step();
    CHECK(engine.status().running == 2);
    CHECK(engine.status().used_tokens == 128);
    const auto results = drain(engine);
    CHECK(engine.status().used_tokens == 0);
    CHECK(engine.status().preemptions == 1);
    CHECK(results.at(first).tokens == undisturbed(some_tokens(10), sampled(100, 0)));
    CHECK(results.at(second).tokens == undisturbed(some_tokens(60, 1), sampled(60, 1)));
}

TEST_CASE("log-probabilities are the softmax of the raw logits, and change no token") {
    Engine engine(load(tiny));
    GenerateOptions options = sampled(40, GENERATE(0, 1));
    std::vector<Token> tokens = some_tokens(5);
    const Result plain = engine.generate(tokens, options);
    options.logprobs = 3;
    const Result result = engine.generate(tokens, options);
    CHECK(plain.logprobs.empty());
    REQUIRE(result.tokens == plain.tokens);

    tokens.insert(tokens.end(), result.tokens.begin(), result.tokens.end() - 1);
    engine.score(tokens, 4, [&](int position, std::span<const float> row) {
        std::vector<float> logits(row.begin(), row.begin() + engine.model().tokenizer().size());
        double total = 0;
        for (const double logit : logits) total += std::exp(logit);
        const ScoredToken& scored = result.logprobs.at(position - 4);
        CHECK(scored.token == result.tokens[position - 4]);
        CHECK(scored.logprob == Approx(row[scored.token] - std::log(total)).margin(1e-5));
        std::ranges::sort(logits, std::greater{});
        REQUIRE(scored.likeliest.size() == 3);
        CHECK(row[scored.likeliest[2].token] == logits[2]);
        CHECK(scored.likeliest[2].logprob == Approx(logits[2] - std::log(total)).margin(1e-5));
    });
}

TEST_CASE("a lone request may fill the context, and a longer prompt is refused") {
    Engine engine(load(tiny, {.context = 128}));
    const Result result = engine.generate(some_tokens(10), {.ignore_eos = true});
    CHECK(result.tokens.size() == 118);
    CHECK(result.finish_reason == FinishReason::length);
    CHECK(engine.generate(some_tokens(127), sampled(1 << 30, 0)).tokens.size() == 1);
    CHECK_NOTHROW(all_logits(engine, some_tokens(128)));

    CHECK(fails_with(ErrorCode::context_full, [&] { engine.generate(some_tokens(128)); }));
    CHECK(fails_with(ErrorCode::context_full, [&] { all_logits(engine, some_tokens(129)); }));
    CHECK_THROWS_WITH(engine.submit(some_tokens(300)),
                      ContainsSubstring("300") && ContainsSubstring("128") && ContainsSubstring("-c"));
    CHECK(engine.idle());
}

TEST_CASE("a request ends at the trained context, however large the cache") {
    ModelOptions options{.context = 1000, .rope = {.original_context = 100}};
    options.rope.scaling = RopeScaling::yarn;
    options.rope.factor = 2.0F;
    Engine engine(load(tiny, options));
    CHECK(engine.model().plan().context == 200);
    for (int request = 0; request < 2; ++request) engine.submit(some_tokens(190, request), {.ignore_eos = true});
    for (const auto& [id, result] : drain(engine)) CHECK(result.tokens.size() == 10);
    CHECK(engine.status().preemptions == 0);
    CHECK_THROWS_WITH(engine.submit(some_tokens(200)), ContainsSubstring("trained for"));
    CHECK(fails_with(ErrorCode::context_full, [&] { all_logits(engine, some_tokens(201)); }));
}

TEST_CASE("bad arguments are refused by name") {
    const Model model = load(tiny);
    Engine engine(model);
    CHECK_THROWS_WITH(engine.generate({}), ContainsSubstring("empty"));
    CHECK_THROWS_WITH(engine.generate({1, 344}), ContainsSubstring("token 344 at position 1"));
    CHECK_THROWS_WITH(engine.generate({-1}), ContainsSubstring("token -1"));
    CHECK_THROWS_WITH(engine.generate({1}, {.max_tokens = -3}), ContainsSubstring("max_tokens is -3"));
    CHECK_THROWS_WITH(engine.generate({1}, {.reasoning_budget = -1}), ContainsSubstring("reasoning_budget is -1"));
    CHECK_THROWS_WITH(all_logits(engine, some_tokens(4), 4), ContainsSubstring("from 0 to 3"));
    CHECK_THROWS_WITH(Engine(model, {.threads = -1}), ContainsSubstring("threads is -1"));
    CHECK_THROWS_WITH(engine.generate({1}, {.logprobs = -1}), ContainsSubstring("logprobs is -1"));
    CHECK_THROWS_WITH(Engine(model, {.prefill_chunk = -1}), ContainsSubstring("prefill_chunk is -1"));
    CHECK_THROWS_WITH(Engine(model, {.parallel = -1}), ContainsSubstring("parallel is -1"));
    CHECK(engine.idle());
}

TEST_CASE("a step without outputs only fills the cache") {
    Spy spy;
    Engine engine(watched(load(tiny), spy));
    const Result result = engine.generate(some_tokens(40), {.max_tokens = 0});
    CHECK(result.tokens.empty());
    CHECK(result.finish_reason == FinishReason::length);
    CHECK(spy.linears == 4 + 4 + 1);
    CHECK(engine.generate(some_tokens(41), sampled(1, 0)).cached_tokens == 40);
}

TEST_CASE("rates count uncached prompt tokens and decode steps") {
    Spy spy;
    Engine engine(watched(load(tiny), spy));
    engine.generate(some_tokens(100), {.max_tokens = 0});
    CHECK(engine.generate(some_tokens(5, 1), sampled(1, 0)).timings.decode_tokens_per_s == 0);

    // Each step lasts at least 30 ms, and all of them together no longer than the call.
    spy.after_attention = [](int) { std::this_thread::sleep_for(std::chrono::milliseconds(10)); };
    const auto start = std::chrono::steady_clock::now();
    const Timings timings = engine.generate(some_tokens(103), sampled(3, 0)).timings;
    const std::chrono::duration<double> call = std::chrono::steady_clock::now() - start;
    CHECK(timings.prefill_tokens_per_s <= 3 / 0.030);
    CHECK(timings.decode_tokens_per_s <= 1 / 0.030);
    CHECK(timings.first_token_ms >= 3000 / timings.prefill_tokens_per_s);
    CHECK(timings.first_token_ms / 1000 + 2 / timings.decode_tokens_per_s <= call.count());
}

TEST_CASE("a stop during prefill takes effect within a layer, and leaves the cache sound") {
    Spy spy;
    Engine engine(watched(load(tiny, {.batch = 50}), spy));
    std::stop_source stop;
    RequestId id = 0;
    const bool by_id = GENERATE(false, true);
    spy.after_attention = [&](int) {
        if (spy.attentions != 4) return;
        std::jthread([&] { by_id ? engine.cancel(id) : static_cast<void>(stop.request_stop()); }).join();
    };
    const std::vector<Token> prompt = some_tokens(200);
    if (by_id) id = engine.submit(prompt);
    const Result result = by_id ? drain(engine).at(id) : engine.generate(prompt, {}, {}, stop.get_token());
    CHECK(result.finish_reason == FinishReason::cancelled);
    CHECK(spy.attentions == 4);

    const Result again = engine.generate(prompt, sampled(20, 0));
    CHECK(again.cached_tokens == 50);
    CHECK(again.tokens == undisturbed(prompt, sampled(20, 0)));
}

TEST_CASE("a stopped step loses no request") {
    Spy spy;
    Engine engine(watched(load(tiny), spy));
    const RequestId id = engine.submit(some_tokens(30), sampled(10, 0));
    engine.step();
    std::stop_source stop;
    spy.after_attention = [&](int) { stop.request_stop(); };
    CHECK(engine.step(stop.get_token()).empty());
    CHECK(fails_with(ErrorCode::cancelled, [&] { engine.score(some_tokens(9), 0, {}, stop.get_token()); }));
    CHECK(drain(engine).at(id).tokens == undisturbed(some_tokens(30), sampled(10, 0)));
}

TEST_CASE("cancel ends running and waiting requests, and ignores other ids") {
    Engine engine(load(tiny), {.parallel = 1});
    const RequestId running = engine.submit(some_tokens(5), sampled(50, 0));
    const RequestId waiting = engine.submit(some_tokens(6), sampled(50, 0));
    engine.step();
    for (const RequestId id : {running, running, waiting, waiting + 1}) engine.cancel(id);
    const RequestId later = engine.submit(some_tokens(7), sampled(5, 0));
    const auto results = drain(engine);
    CHECK(results.at(running).finish_reason == FinishReason::cancelled);
    CHECK(results.at(running).tokens.size() == 1);
    CHECK(results.at(waiting).finish_reason == FinishReason::cancelled);
    CHECK(results.at(later).tokens.size() == 5);
}

TEST_CASE("blocking calls leave submitted requests intact") {
    Engine engine(load(tiny, {.context = 128}));
    const RequestId id = engine.submit(some_tokens(70), sampled(12, 0));
    engine.step();
    all_logits(engine, some_tokens(128, 1));
    engine.generate(some_tokens(3, 2), sampled(30, 0));
    CHECK_FALSE(engine.idle());
    CHECK(drain(engine).at(id).tokens == undisturbed(some_tokens(70), sampled(12, 0)));
}

TEST_CASE("a callback's exception passes through, and leaves the engine usable") {
    Engine engine(load(tiny, {.context = 128}));
    const auto throws = [](auto&&...) { throw std::domain_error("mine"); };
    CHECK_THROWS_AS(engine.generate(some_tokens(100), sampled(20, 0), throws), std::domain_error);
    CHECK_THROWS_AS(engine.score(some_tokens(100), 0, throws), std::domain_error);
    CHECK_THROWS_WITH(engine.generate({1}, sampled(20, 0), [&](const Piece&) { engine.step(); }),
                      ContainsSubstring("callback"));
    CHECK(engine.idle());

    std::string streamed;
    const RequestId thrower = engine.submit(some_tokens(5), sampled(20, 0), throws);
    const RequestId other = engine.submit(some_tokens(6), sampled(20, 1), [&](const Piece& p) { streamed += p.text; });
    CHECK_THROWS_AS(drain(engine), std::domain_error);
    const auto results = drain(engine);
    CHECK(results.at(thrower).finish_reason == FinishReason::cancelled);
    CHECK(results.at(other).tokens == undisturbed(some_tokens(6), sampled(20, 1)));
    CHECK(results.at(other).text == streamed);
}

TEST_CASE("a backend's failure is an Error, after which the engine works") {
    Spy spy;
    Engine engine(watched(load(tiny), spy));
    spy.after_attention = [](int) { throw std::bad_alloc(); };
    CHECK(fails_with(ErrorCode::out_of_memory, [&] { engine.generate(some_tokens(20)); }));
    CHECK(fails_with(ErrorCode::out_of_memory, [&] { all_logits(engine, some_tokens(20)); }));
    const RequestId id = engine.submit(some_tokens(20));
    CHECK(drain(engine).at(id).finish_reason == FinishReason::error);

    spy = {};
    CHECK(engine.generate(some_tokens(20), sampled(9, 0)).tokens == undisturbed(some_tokens(20), sampled(9, 0)));
}

TEST_CASE("the profile gives each moment to one operation") {
    Spy spy;
    spy.after_attention = [](int) { std::this_thread::sleep_for(std::chrono::milliseconds(1)); };
    Engine engine(watched(load(tiny), spy));
    const auto start = std::chrono::steady_clock::now();
    engine.generate(some_tokens(20), sampled(5, 0));
    const std::chrono::duration<double> call = std::chrono::steady_clock::now() - start;

    double total = 0;
    for (const auto& [name, seconds] : engine.profile()) {
        if (name == "attention") CHECK(seconds >= 0.001 * spy.attentions);
        CHECK((seconds > 0) == (name != "gpu" && name != "experts" && name != "delta_net"));
        total += seconds;
    }
    CHECK(total <= call.count());
}

TEST_CASE("engines on several threads share one model") {
    const Model model = load(tiny);
    std::array<std::vector<Token>, 2> tokens;
    {
        const auto run = [&](int index) { tokens[index] = Engine(model).generate({1, 2}, sampled(40, 0)).tokens; };
        const std::jthread first(run, 0);
        const std::jthread second(run, 1);
    }
    CHECK(tokens[0] == undisturbed({1, 2}, sampled(40, 0)));
    CHECK(tokens[1] == tokens[0]);
}

}  // namespace
}  // namespace qwenrt::test
