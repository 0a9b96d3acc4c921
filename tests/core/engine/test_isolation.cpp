// What a request with a salt can learn of another from the cache.
#include <array>

#include "core/engine/helpers.h"
#include "support/catch.h"

namespace qwenrt::test {
namespace {

constexpr const char* chat_model = "data/tiny-qwen2.gguf";

GenerateOptions salted(std::optional<std::string> salt = "", int tokens = 1) {
    GenerateOptions options = sampled(tokens, 0);
    options.cache_salt = std::move(salt);
    return options;
}

// The first `right` tokens of `secret`, and a wrong one.
std::vector<Token> guess_at(const std::vector<Token>& secret, int right) {
    std::vector<Token> guess(secret.begin(), secret.begin() + right + 1);
    ++guess.back();
    return guess;
}

TEST_CASE("a guess hits only whole pages, however many of its tokens are right") {
    Engine engine(load(chat_model));
    const std::vector<Token> secret = some_tokens(80);
    engine.generate(secret, salted());
    for (const int right : {1, 63, 64, 65, 66, 79}) {
        const int whole = right / 64 * 64;
        CHECK(engine.generate(guess_at(secret, right), salted()).cached_tokens == whole);
    }
    // Nor does it help to end the prompt after the guess, or to send it again.
    for (const int length : {70, 71, 72}) {
        const std::vector<Token> start(secret.begin(), secret.begin() + length);
        CHECK(engine.generate(start, salted()).cached_tokens == 64);
        CHECK(engine.generate(start, salted()).cached_tokens == length - 1);
    }
}

TEST_CASE("messages are shared whole, and a next turn goes on from the answer") {
    const Model model = load(chat_model);
    Engine engine(model);
    GenerateOptions options = greedy;
    options.cache_salt = "";
    std::vector<Message> messages{{"user", "Hello"}};
    const Result first = engine.chat(messages, options);
    const std::vector<Token> prompt = model.chat_template().encode(messages);
    const std::string text = model.tokenizer().decode(prompt);

    for (const char* guess : {"Hi", "Hell", "Hello!"}) {
        const int cached = engine.chat({{"user", guess}}, options).cached_tokens;
        CHECK(model.tokenizer().decode(std::span(prompt).first(cached)) == text.substr(0, text.find("Hello")));
    }
    messages.insert(messages.end(), {{"assistant", first.text.substr(0, 12)}, {"user", "More"}});
    CHECK(engine.chat(messages, options).cached_tokens == first.prompt_tokens);
    messages[1].content = first.text;
    CHECK(engine.chat(messages, options).cached_tokens == first.prompt_tokens + std::ssize(first.tokens));
}

TEST_CASE("different salts share nothing, and no salt is one of them") {
    Engine engine(load(chat_model));
    std::vector<Token> cold;
    for (const int cached : {0, 69}) {
        for (const auto& salt : std::vector<std::optional<std::string>>{"a", "b", "", std::nullopt}) {
            const Result result = engine.generate(some_tokens(70), salted(salt, 4));
            if (cold.empty()) cold = result.tokens;
            CHECK(result.cached_tokens == cached);
            CHECK(result.tokens == cold);
        }
    }
}

TEST_CASE("without cache_prompt, a request neither reads nor leaves anything") {
    Engine engine(load(chat_model));
    const GenerateOptions cached = GENERATE(salted(), salted(std::nullopt));
    GenerateOptions uncached = cached;
    uncached.cache_prompt = false;
    const auto hit = [&](const GenerateOptions& options) {
        return engine.generate(some_tokens(70), options).cached_tokens;
    };
    CHECK(std::array{hit(uncached), hit(uncached), hit(cached), hit(uncached), hit(cached)} ==
          std::array{0, 0, 0, 0, 69});
}

TEST_CASE("a request waits only for a prefix that it may reuse") {
    Engine engine(load(chat_model));
    const std::vector<Token> secret = some_tokens(80);
    GenerateOptions uncached = salted();
    uncached.cache_prompt = false;
    const auto waits = [&](const std::vector<Token>& prompt, const GenerateOptions& options) {
        engine.clear_cache();
        engine.submit(secret, salted());
        engine.submit(prompt, options);
        engine.step();
        return !drain(engine).empty();
    };
    CHECK(waits(secret, salted()));
    CHECK(waits(guess_at(secret, 64), salted()));
    CHECK_FALSE(waits(guess_at(secret, 63), salted()));
    CHECK_FALSE(waits(secret, salted("other")));
    CHECK_FALSE(waits(secret, uncached));
}

}  // namespace
}  // namespace qwenrt::test
