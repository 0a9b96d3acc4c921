#include "core/engine/draft_helpers.h"
#include "core/engine/draft_model.h"
#include "core/model/planning/draft_plan.h"

namespace qwenrt::test {
namespace {

// As its own draft model, a model is always right.
Model with_own_drafts(const char* path, Spy& draft_spy, ModelOptions options = {}) {
    options.draft_model = path;
    Model model = load_for_drafts(path, options);
    watch(model.impl().draft_model->network, draft_spy);
    return model;
}

TEST_CASE("a draft model says what it would say alone, after any share of right tokens") {
    const char* path = GENERATE("data/tiny-qwen3.gguf", "data/tiny-qwen35.gguf");
    CAPTURE(path);
    const Model model = load(path, {.batch = 16, .speculate = false});
    Transformer target(model.impl().network, 1);
    DraftModel source(model.impl(), 1, target);
    const GenerateOptions options{
        .sampling = {.temperature = 0.0F, .presence_penalty = 0.0F}, .max_tokens = 8, .ignore_eos = true};
    Generation request(model, some_tokens(50), options, {});
    request.tokens.push_back(5);
    Engine alone(model);
    for (const int right : {8, 0, 3, 7, 1, 0, 8}) {
        CAPTURE(right);
        while (source.catch_up(request, 20, [] { return false; }) > 0) continue;
        REQUIRE(source.backlog(request) == 0);
        while (request.draft.size() < 8)
            request.draft.push_back(source.extend(std::array{&request}, [] { return false; }).front().value().token);
        CHECK(request.draft == alone.generate(request.tokens, row_by_row(options)).tokens);

        request.draft.resize(right);
        // Once, many tokens come from elsewhere.
        for (const Token token : some_tokens(right == 1 ? 30 : 1, right)) request.draft.push_back(token);
        std::ranges::copy(std::exchange(request.draft, {}), std::back_inserter(request.tokens));
    }
}

TEST_CASE("a draft model reads a token again if its pass was interrupted") {
    Spy spy;
    const Model model = watched(load("data/tiny-qwen3.gguf"), spy);
    Transformer target(model.impl().network, 1);
    DraftModel source(model.impl(), 1, target);
    Generation request(model, some_tokens(10), greedy, {});
    const auto pass = [&](bool is_interrupted) {
        source.catch_up(request, 20, [] { return false; });
        spy.rows = 0;
        return source.extend(std::array{&request}, [&] { return is_interrupted; }).front();
    };
    request.draft = {pass(false).value().token};
    CHECK_FALSE(pass(true));
    request.tokens.insert(request.tokens.end(), {std::exchange(request.draft, {}).front(), 5});
    CHECK(pass(false));
    CHECK(spy.rows == 2);
}

TEST_CASE("a draft model follows the request's penalties and draws") {
    Spy spy;
    Spy draft_spy;
    const char* path = GENERATE("data/tiny-qwen3.gguf", "data/tiny-qwen35.gguf");
    const Model model = watched(with_own_drafts(path, draft_spy), spy);
    GenerateOptions options = sampled(60, 1);
    options.sampling.presence_penalty = 2;
    const Result result = Engine(model).generate(some_tokens(20), options);
    CHECK(spy.rows <= 20 + 60 + 5);  // only a few drafts, from earlier text, are wrong
    CHECK(result.speculated_tokens > 30);
    check_same(result, Engine(model).generate(some_tokens(20), row_by_row(options)));
}

TEST_CASE("a useless draft model soon rests, and one that is not asked reads nothing") {
    Spy draft_spy;
    const Model model = load_for_drafts("data/tiny-qwen3.gguf", {.draft_model = "data/tiny-qwen35.gguf"});
    watch(model.impl().draft_model->network, draft_spy);
    Engine engine(model);
    const Result plain = engine.generate(some_tokens(20), row_by_row(sampled(300, 1)));
    CHECK(draft_spy.rows == 0);
    check_same(engine.generate(some_tokens(20), sampled(300, 1)), plain);
    CHECK(draft_spy.rows > 20);
    CHECK(draft_spy.rows < 120);

    draft_spy.rows = 0;
    engine.generate(some_tokens(600, 1), sampled(4, 1));
    CHECK(draft_spy.rows == 0);  // three tokens cannot repay so long a prompt
}

TEST_CASE("a draft model's cache keeps to a request's salt") {
    Spy draft_spy;
    Engine engine(with_own_drafts("data/tiny-qwen3.gguf", draft_spy));
    const auto rows_read = [&](int right_tokens, const char* salt, bool is_cached = true) {
        std::vector<Token> prompt = some_tokens(100);
        for (Token& token : std::span(prompt).subspan(right_tokens)) token = right_tokens;
        GenerateOptions options = sampled(8, 1);
        options.cache_salt = salt;
        options.cache_prompt = is_cached;
        int read = 0;
        draft_spy.rows = 0;
        draft_spy.after_attention = [&](int) { read = read == 0 ? draft_spy.rows : read; };
        engine.generate(prompt, options);
        return read;
    };
    CHECK(rows_read(100, "a") == 100);
    CHECK(rows_read(99, "b") == 100);
    CHECK(rows_read(98, "a", /*is_cached=*/false) == 100);
    for (const int right : {97, 70}) CHECK(rows_read(right, "a") == 100 - page_tokens);
    engine.clear_cache();
    CHECK(rows_read(97, "a") == 100);
}

TEST_CASE("requests with a draft model get their own text, short of pages and despite stops") {
    const char* path = GENERATE("data/tiny-qwen3.gguf", "data/tiny-qwen35.gguf");
    Spy draft_spy;
    // The draft model keeps its own RoPE, and so is right only some of the time.
    const Model model = with_own_drafts(path, draft_spy, {.context = 192, .rope = {.factor = 1.01F}});
    Engine crowded(model);
    std::map<RequestId, Result> expected;
    for (int seed = 1; seed < 6; seed += 2) {
        const std::vector<Token> prompt = some_tokens(40, seed / 4);
        expected[crowded.submit(prompt, sampled(50, seed))] =
            Engine(model).generate(prompt, row_by_row(sampled(50, seed)));
    }
    std::stop_source stop;
    draft_spy.after_attention = [&](int) {
        if (draft_spy.attentions % 13 == 0) stop.request_stop();
    };
    int speculated = 0;
    for (; !crowded.idle(); stop = {}) {
        for (const Finished& finished : crowded.step(stop.get_token())) {
            check_same(finished.result, expected.at(finished.id));
            speculated += finished.result.speculated_tokens;
        }
    }
    CHECK(speculated > 20);
    CHECK(draft_spy.attentions > 26);
}

TEST_CASE("a draft model may have other added tokens, and its padding may be listed or not") {
    CHECK_NOTHROW(load("data/tiny-qwen2", {.draft_model = "data/tiny-hunyuan.gguf"}));
}

TEST_CASE("the plan counts a draft model, and the two caches shrink together") {
    const char* path = "data/tiny-qwen3.gguf";
    ModelOptions options{.context = 1024, .parallel = 1, .device = Device::cpu};
    const DevicePlan alone = Model::plan(path, options).devices.front();
    options.draft_model = path;
    CHECK(Model::plan(path, options).devices.front().bytes() == 2 * alone.bytes());
    CHECK(load(path, options).plan().devices.front().bytes() == 2 * alone.bytes());

    options.context = 0;
    options.rope = {.factor = 16.0F};
    options = resolve_options(options);
    const Checkpoint checkpoint = open_checkpoint(path);
    const Config config = read_config(checkpoint, options);
    const Weights weights = find_weights(checkpoint, config, Quantize::none);
    DeviceBudgets found = find_budgets(options, /*may_be_hypothetical=*/false);
    const std::uint64_t memory = found.budgets.cpu.bytes = 2 * alone.bytes() + 20 * alone.cache_bytes;
    const DraftPlan draft = plan_draft_model(checkpoint, config, weights, found, options).value();
    Plan plan = decide_placement(checkpoint, config, weights, found, options).plan;
    add_draft_plan(plan, draft.plan);
    CHECK(draft.plan.context == 4096);  // as trained
    CHECK(plan.context > 8192);
    CHECK(plan.devices.front().bytes() <= memory);
}

TEST_CASE("a draft model does not take a small GPU for itself, and is named if it does not fit") {
    const char* path = "data/tiny-qwen3.gguf";
    ModelOptions options{.context = 1024, .parallel = 1, .batch = 16, .max_gpu_bytes = 1 << 28};
    options.max_gpu_bytes = Model::plan(path, options).devices.back().bytes() * 4 / 5;
    options.draft_model = path;
    CHECK_THAT(Model::plan(path, options).summary, ContainsSubstring("1 of 2 layers on cuda"));

    options.draft_gpu_layers = ModelOptions::all_layers;
    CHECK_THROWS_WITH(Model::plan(path, options), ContainsSubstring("the draft model") && ContainsSubstring("-ngld"));
}

}  // namespace
}  // namespace qwenrt::test
