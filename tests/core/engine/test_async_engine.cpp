// An AsyncEngine gives what an Engine gives, to readers on any thread.
#include <atomic>
#include <future>
#include <latch>
#include <stdexcept>
#include <thread>

#include "core/engine/helpers.h"
#include "support/catch.h"

namespace qwenrt::test {
namespace {

Model model_for_streams() { return load("data/tiny-qwen2", {.context = 512, .batch = 32}); }

struct Transcript {
    std::string text;
    std::string reasoning;
    std::vector<Token> scored;
    Result result;
};

Transcript read_to_end(Stream& stream) {
    for (Transcript transcript;;) {
        Update update = stream.next();
        for (const Delta& delta : update.deltas) {
            (delta.is_reasoning ? transcript.reasoning : transcript.text) += delta.text;
            for (const ScoredToken& one : delta.logprobs) transcript.scored.push_back(one.token);
        }
        if (!update.result) continue;
        transcript.result = std::move(*update.result);
        return transcript;
    }
}

// Holds the engine's thread inside the step that first has news for a stream.
class HeldStep {
public:
    explicit HeldStep(AsyncEngine& engine)
        : stream(engine.submit(some_tokens(5), sampled(400, 1), {.on_ready = [this] { hold(); }})) {
        entered_.wait();
    }
    void release() { released_.count_down(); }

private:
    void hold() {
        if (!entered_.try_wait()) entered_.count_down();
        released_.wait();
    }

    std::latch entered_{1};
    std::latch released_{1};

public:
    Stream stream;
};

TEST_CASE("an asynchronous chat streams what a blocking one returns") {
    const Model model = model_for_streams();
    const std::vector<Message> messages{{"user", "Why is the sky blue?"}};
    GenerateOptions options = greedy;
    options.logprobs = 1;
    options.reasoning_budget = GENERATE(std::optional<int>(), std::optional(0));
    const Result expected = Engine(model).chat(messages, options);

    AsyncEngine engine(model);
    Stream stream = engine.chat(messages, options);
    const Transcript transcript = read_to_end(stream);
    CHECK(transcript.result.tokens == expected.tokens);
    CHECK(transcript.text == expected.text);
    CHECK(transcript.reasoning == expected.reasoning);
    CHECK(transcript.scored == expected.tokens);
    CHECK(engine.status().running + engine.status().waiting + engine.status().used_tokens == 0);
    CHECK(!stream.poll());
    CHECK(fails_with(ErrorCode::invalid_argument, [&] { stream.next(); }));
}

TEST_CASE("threads that submit, read and leave get the answers that they would get alone") {
    const Model model = model_for_streams();
    AsyncEngine engine(model, {.parallel = 4});
    std::vector<std::future<Result>> results;
    for (int seed = 0; seed < 8; ++seed) {
        results.push_back(std::async(std::launch::async, [&engine, seed] {
            Stream stream = engine.submit(some_tokens(3, seed + 10), sampled(100, seed));
            if (seed % 2 == 0) stream.next();
            stream = engine.submit(some_tokens(6, seed), sampled(6, seed));
            return read_to_end(stream).result;
        }));
    }
    Engine alone(model);
    for (int seed = 0; seed < 8; ++seed) {
        CHECK(results[seed].get().tokens == alone.generate(some_tokens(6, seed), sampled(6, seed)).tokens);
    }
}

TEST_CASE("no call waits for a step") {
    AsyncEngine engine(model_for_streams());
    HeldStep step(engine);
    Stream waiting = engine.submit(some_tokens(5, 1), sampled(400, 1));
    std::ignore = engine.submit(some_tokens(5, 2), sampled(400, 1));
    CHECK(engine.status().waiting == 3);
    CHECK(!waiting.poll());
    std::stop_source stop;
    auto update = std::async(std::launch::async, [&] { return waiting.next(stop.get_token()); });
    stop.request_stop();
    CHECK(update.get().empty());
    waiting.cancel();
    step.stream.cancel();
    step.release();

    const Result result = read_to_end(waiting).result;
    CHECK(result.finish_reason == FinishReason::cancelled);
    CHECK(result.tokens.empty());
    CHECK(read_to_end(step.stream).result.finish_reason == FinishReason::cancelled);
    // So the stream that was destroyed has ended too.
    CHECK(engine.status().running + engine.status().waiting == 0);
}

TEST_CASE("a reader is woken only for news that it wants") {
    AsyncEngine engine(model_for_streams());
    std::atomic<int> unread_calls = 0;
    std::atomic<int> quiet_calls = 0;
    Stream unread = engine.submit(some_tokens(5), sampled(8, 1), {.on_ready = [&] { ++unread_calls; }});
    Stream quiet =
        engine.submit(some_tokens(40, 1), sampled(12, 1), {.result_only = true, .on_ready = [&] { ++quiet_calls; }});
    const Update update = quiet.next();
    CHECK((update.result && update.deltas.empty() && !update.prefill));
    CHECK(quiet_calls == 1);
    CHECK(unread_calls == 1);
    CHECK(unread.poll().value().result.value().tokens.size() == 8);
}

TEST_CASE("on_ready may read its stream, and so sees each step of a prefill") {
    AsyncEngine engine(model_for_streams());
    std::latch assigned(1);
    std::promise<void> ended;
    std::vector<int> done_tokens;
    std::optional<Stream> stream;
    const auto read = [&] {
        assigned.wait();
        const Update update = stream->poll().value();
        if (update.prefill && update.prefill->total_tokens == 70) done_tokens.push_back(update.prefill->done_tokens);
        if (!update.result) return;
        stream.reset();
        ended.set_value();
    };
    stream = engine.submit(some_tokens(70), sampled(2, 1), {.on_ready = read});
    assigned.count_down();
    ended.get_future().wait();
    CHECK(done_tokens == std::vector{32, 64, 70});
}

TEST_CASE("an on_ready that throws cancels its request") {
    AsyncEngine engine(model_for_streams());
    Stream stream = engine.submit(some_tokens(5), sampled(400, 1), {.on_ready = [] { throw std::logic_error(""); }});
    CHECK(read_to_end(stream).result.finish_reason == FinishReason::cancelled);
}

TEST_CASE("streams outlive their engine") {
    std::optional<AsyncEngine> engine(std::in_place, load("data/tiny-qwen2"), EngineOptions{.parallel = 1});
    // The first is far from its end, or else another is.
    std::vector<Stream> streams;
    for (int seed = 0; seed < 200; ++seed) streams.push_back(engine->submit(some_tokens(5), sampled(400, seed)));
    streams.front().next();
    engine.reset();
    streams.back().cancel();
    CHECK(streams.back().poll().value().result.value().finish_reason == FinishReason::cancelled);
    for (Stream& stream : std::span(streams).subspan(1, 198)) REQUIRE(!stream.poll().value().result.value().error);
}

TEST_CASE("a bad prompt throws, and a bad option is the stream's error") {
    const Model model = model_for_streams();
    CHECK(fails_with(ErrorCode::invalid_argument, [&] { AsyncEngine(model, {.threads = -1}); }));
    AsyncEngine engine(model);
    CHECK(fails_with(ErrorCode::invalid_argument, [&] { return engine.submit({}); }));
    CHECK(fails_with(ErrorCode::invalid_argument, [&] { return engine.submit({-1}); }));
    CHECK(fails_with(ErrorCode::context_full, [&] { return engine.submit(some_tokens(512)); }));
    CHECK(fails_with(ErrorCode::invalid_argument,
                     [&] { return engine.submit({1}, {.on_prefill = [](const PrefillProgress&) {}}); }));
    const Result result = engine.submit({1}, {.max_tokens = -1}).next().result.value();
    CHECK(result.finish_reason == FinishReason::error);
    CHECK(result.error.value().code() == ErrorCode::invalid_argument);
    CHECK(engine.status().waiting == 0);
}

}  // namespace
}  // namespace qwenrt::test
