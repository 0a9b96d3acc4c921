// Memory or threads that run out, at any point.
#include <pthread.h>

#include "core/engine/draft_helpers.h"
#include "core/model/models.h"
#include "support/allocation_failure.h"

namespace qwenrt::test {
namespace {

namespace fs = std::filesystem;

const ModelOptions small{.context = 128, .batch = 48, .threads = 2, .device = Device::cpu};

TEST_CASE("a load that runs out of memory is an error, and leaks nothing") {
    const fs::path path = GENERATE("data/tiny-llama.gguf", "data/tiny-gptq4/", "data/tiny-qwen2moe.gguf");
    const std::vector<Message> hello{{"user", "Hello"}};
    const auto logits_of = [&](const Model& model) {
        Engine engine(model, {.threads = 1});
        return all_logits(engine, model.chat_template().encode(hello));
    };
    const std::vector<float> expected = logits_of(Model::load(path, small));
    std::optional<Model> model;
    run_short_of_memory(
        {.attempt = [&] { model = Model::load(path, small); },
         .verify = [&](bool completed) { return !completed || logits_of(*std::exchange(model, {})) == expected; }});
}

TEST_CASE("a sentencepiece tokenizer that runs out of memory is an error, and leaks nothing") {
    const TempFolder folder;
    fs::copy("data/tiny-llama/config.json", folder.path());
    fs::copy("data/tiny-llama/model.safetensors", folder.path());
    fs::copy("tokenizer/data/pieces.model", folder.path() / "tokenizer.model");
    const auto under_rising_limits = [](const Work& work) {
        int refusals = 0;
        for (std::int64_t limit = 4096, completed = 0; completed == 0; limit += limit / 32) {
            CAPTURE(limit);
            const std::string leaks = leaks_of([&] {
                try {
                    run_within(limit, work);
                    ++completed;
                } catch (const Error& error) {
                    if (error.code() != ErrorCode::out_of_memory) throw;
                    ++refusals;
                }
            });
            REQUIRE(leaks == "");
        }
        CHECK(refusals > 50);
    };
    const Tokenizer tokenizer = Tokenizer::load(folder.path());
    std::ignore = tokenizer.encode("The first call makes the library's own tables.");
    under_rising_limits([&] { Tokenizer::load(folder.path()); });
    // Many merges; none; and a token for each byte.
    for (const std::string_view unit : {"the", "qz", "\u9F98", "\x01", " "}) {
        std::string word;
        while (word.size() < 5000) word += unit;
        under_rising_limits([&] { std::ignore = tokenizer.encode(word); });
    }
}

TEST_CASE("embedding that runs out of memory is an error, after which the engine gives the right vectors") {
    const Model model = Model::load("data/tiny-qwen3", small);
    const std::vector<std::string> texts{"Hello", std::string(50, 'Z'), "Why?"};
    const EmbedOptions options{.instruction = "Find", .cache_salt = "salt"};
    const auto expected = Engine(model).embed(texts, options).vectors;
    std::optional<Engine> engine;
    run_short_of_memory({.attempt = [&] { engine.emplace(model).embed(texts, options); },
                         .verify =
                             [&](bool /*completed*/) {
                                 std::optional<Engine> used = std::exchange(engine, {});
                                 return !used || (used->idle() && used->embed(texts, options).vectors == expected);
                             }});
}

TEST_CASE("a chat that runs out of memory is an error, after which the engine gives the right answer") {
    const Model model = Model::load("data/tiny-qwen2", small);
    const std::vector<Message> sky{{"user", "Why is the sky blue?"}};
    const GenerateOptions options{.sampling = greedy.sampling,
                                  .max_tokens = 12,
                                  .stop = {"a string that never occurs"},
                                  .reasoning_budget = 3,
                                  .max_tool_calls = 1,
                                  .logprobs = 2};
    const Result expected = Engine(model).chat(sky, options);
    std::optional<Engine> engine;
    std::optional<Result> result;
    run_short_of_memory({.attempt = [&] { result = engine.emplace(model).chat(sky, options); },
                         .verify =
                             [&](bool completed) {
                                 if (!engine) return true;
                                 const Result got = completed ? *std::exchange(result, {}) : engine->chat(sky, options);
                                 return std::exchange(engine, {})->idle() && got.tokens == expected.tokens &&
                                        got.text == expected.text && got.reasoning == expected.reasoning;
                             }});
}

TEST_CASE("drafting that runs out of memory is an error, after which the engine gives the right answer") {
    const char* path = "data/scripted-mtp.gguf";
    const Model model =
        load_for_drafts(path, {.context = 64, .draft_model = GENERATE_COPY(as<const char*>{}, "", path)});
    const std::vector<Message> hello{{"user", "Hi"}};
    const GenerateOptions options{.sampling = greedy.sampling, .max_tokens = 5};
    const auto answer = [&](Engine& engine) { return engine.chat(hello, options); };
    std::optional<Engine> engine;
    run_short_of_memory({.attempt = [&] { answer(engine.emplace(model)); },
                         .verify =
                             [&](bool /*completed*/) {
                                 std::optional<Engine> used = std::exchange(engine, {});
                                 if (!used) return true;
                                 const Result got = answer(*used);
                                 return got.text == "w0 w1 w2 w3 w4" && got.speculated_tokens > 0;
                             }});
}

TEST_CASE("a crowded engine that runs out of memory loses no request and no page") {
    const Model model =
        load(GENERATE("data/tiny-llama.gguf", "data/tiny-qwen3next.gguf"), {.context = 192, .batch = 48});
    // They share a whole page and part of another, and outgrow the cache together.
    const std::vector prompts{some_tokens(126), some_tokens(70), some_tokens(62, 1), some_tokens(5, 2)};
    const GenerateOptions options = sampled(4, 1);
    const std::vector<Token> whole_context = some_tokens(188);
    std::vector<std::vector<Token>> expected;
    for (const auto& prompt : prompts) expected.push_back(Engine(model).generate(prompt, options).tokens);
    const std::vector<Token> expected_last = Engine(model).generate(whole_context, options).tokens;

    struct State {
        Engine engine;
        std::vector<std::vector<Token>> prompts;
        std::array<std::optional<Result>, 4> results = {};
        RequestId submitted = 0;
        RequestId returned = 0;

        void drain() {
            while (!engine.idle()) {
                for (auto& [id, result] : engine.step()) {
                    results.at(id - 1) = std::move(result);
                    ++returned;
                }
            }
        }
    };
    std::optional<State> state;
    std::uint64_t preemptions = 0;
    const auto attempt = [&] {
        for (auto& prompt : state->prompts) state->submitted = state->engine.submit(std::move(prompt), options);
        state->engine.cancel(state->submitted);
        state->drain();
        state->engine.score(std::span(whole_context).first(70), 68, {});
    };
    const auto verify = [&](bool /*completed*/) {
        State after = *std::exchange(state, {});
        after.drain();
        preemptions += after.engine.status().preemptions;
        for (RequestId index = 0; index < after.submitted; ++index) {
            const Result& result = after.results[index].value();
            if (result.error ? result.error->code() != ErrorCode::out_of_memory
                             : result.finish_reason != FinishReason::cancelled && result.tokens != expected[index]) {
                return false;
            }
        }
        return after.returned == after.submitted && after.engine.status().used_tokens == 0 &&
               after.engine.generate(whole_context, options).tokens == expected_last;
    };
    run_short_of_memory({[&] { state.emplace(State{Engine(model), prompts}); }, attempt, verify});
    CHECK(preemptions > 0);
}

TEST_CASE("an asynchronous engine that runs out of memory ends every stream, and then gives the right answer") {
    const Model model = load("data/tiny-qwen2", small);
    const std::vector<Token> prompt{1, 2, 3};
    const GenerateOptions options = sampled(3, 1);
    const GenerateOptions longer = sampled(100, 1);
    const Result expected = Engine(model).generate(prompt, options);
    const auto result_of = [](Stream& stream) {
        Update update;
        while (!update.result) update = stream.next();
        if (update.result->error) throw Error(*update.result->error);
        return std::move(*update.result);
    };
    std::optional<AsyncEngine> engine;
    std::array<std::vector<Token>, 2> prompts;
    std::optional<Result> result;
    const auto attempt = [&] {
        Stream stream = engine.emplace(model).submit(std::move(prompts[0]), options);
        result = result_of(stream);
        Stream cancelled = engine->submit(std::move(prompts[1]), longer);
        cancelled.cancel();
        result_of(cancelled);
    };
    const auto verify = [&](bool /*completed*/) {
        bool is_sound = !result || result->tokens == expected.tokens;
        if (engine) {
            Stream stream = engine->submit(prompt, options);
            is_sound = is_sound && result_of(stream).tokens == expected.tokens;
        }
        engine.reset();
        result.reset();
        prompts = {};
        return is_sound;
    };
    run_short_of_memory({.prepare = [&] { prompts = {prompt, prompt}; }, .attempt = attempt, .verify = verify});
}

TEST_CASE("quantizing that runs out of memory leaves the whole file or none") {
    const TempFolder folder;
    const fs::path input = "data/tiny-llama";
    const fs::path output = folder.path() / "small.gguf";
    const auto attempt = [&] { quantize(input, output, Quantize::q8_0, {.threads = 2}); };
    attempt();
    const std::string expected = read_bytes(output);
    run_short_of_memory(
        {[&] { fs::remove(output); }, attempt,
         [&](bool completed) { return fs::is_empty(folder.path()) ? !completed : read_bytes(output) == expected; }});
}

TEST_CASE("the smaller calls too report a lack of memory as an Error") {
    const Model model = load("data/tiny-qwen2");
    const Engine engine(model);
    const ScopedVariable no_driver("QWENRT_DEVICE", "cpu");
    const std::vector<Token> tokens = some_tokens(40);
    const auto attempt = [&] {
        std::ignore = model.tokenizer().encode(model.tokenizer().decode(tokens));
        std::ignore = model.chat_template().supports_tools();
        std::ignore = engine.profile();
        list_devices();
        default_threads();
    };
    run_short_of_memory({.attempt = attempt, .verify = [](bool) { return true; }});
}

TEST_CASE("threads that cannot start are an error") {
    const Model model = Model::load("data/tiny-llama.gguf", small);
    const TempFolder folder;
    pthread_attr_t usual;
    pthread_attr_t impossible;
    pthread_getattr_default_np(&usual);
    pthread_attr_init(&impossible);
    pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
    pthread_setattr_default_np(&impossible);
    check_error([&] { Model::load("data/tiny-llama.gguf", small); }, ErrorCode::out_of_memory, {"2 threads"});
    check_error([&] { const Engine engine(model); }, ErrorCode::out_of_memory, {"2 threads"});
    CHECK_THROWS_AS(AsyncEngine(model, {.threads = 1}), Error);
    CHECK_THROWS_AS(quantize("data/tiny-llama", folder.path() / "a.gguf", Quantize::q8_0, {.threads = 2}), Error);
    pthread_setattr_default_np(&usual);
    CHECK(fs::is_empty(folder.path()));
    CHECK(Engine(model).generate({1}, sampled(2, 0)).tokens.size() == 2);
}

}  // namespace
}  // namespace qwenrt::test
