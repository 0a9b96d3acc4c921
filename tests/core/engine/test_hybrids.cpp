// A hybrid model's recurrent states, through a whole engine.
#include "core/engine/draft_helpers.h"

namespace qwenrt::test {
namespace {

constexpr const char* hybrid_model = "data/tiny-qwen35.gguf";

int chat_length(const Model& model, const std::vector<Message>& messages) {
    return static_cast<int>(model.chat_template().encode(messages, {}).size());
}

TEST_CASE("a hybrid's chat computes each question once, though its template drops the think block") {
    const Model model = load(hybrid_model, {.parallel = 1});
    Engine engine(model);
    GenerateOptions options{.sampling = {.temperature = 0.0F}, .max_tokens = 12, .ignore_eos = true};
    options.reasoning_budget = 0;
    if (GENERATE(false, true)) options.cache_salt = "";
    const Message system{"system", std::string(200, '#')};
    std::vector<Message> chat{system};
    int known = 0;
    for (int turn = 0; turn < 8; ++turn) {
        chat.push_back({"user", "Question " + std::to_string(turn)});
        const Result result = engine.chat(chat, options);
        CHECK(result.cached_tokens == known);
        CHECK(result.tokens == Engine(model).chat(chat, options).tokens);
        known = chat_length(model, chat);
        chat.push_back({"assistant", "An answer."});
    }
    const std::vector<Message> other{system, {"user", "Why?"}};
    const Result result = engine.chat(other, options);
    CHECK(result.cached_tokens > 200);
    CHECK(result.tokens == Engine(model).chat(other, options).tokens);
}

TEST_CASE("the advice for sampling follows the prompt's think block") {
    const Model model = load(hybrid_model);
    const auto [opening, temperature, top_p] = GENERATE(table<std::string, float, float>(
        {{"", 1, 0.95F}, {"<think>\n", 1, 0.95F}, {"<think>\n\n</think>\n\n", 0.7F, 0.8F}}));
    const std::vector<Token> prompt = model.tokenizer().encode(
        "<|im_start|>user\nWhy?<|im_end|>\n<|im_start|>assistant\n" + opening, {.parse_control = true});
    Engine engine(model);
    const auto answer = [&](Sampling sampling) {
        sampling.seed = 1;
        return engine.generate(prompt, {.sampling = sampling, .max_tokens = 30, .ignore_eos = true}).tokens;
    };
    CHECK(answer({}) == answer({.temperature = temperature, .top_p = top_p, .presence_penalty = 1.5F}));
}

TEST_CASE("a hybrid takes back wrong drafts, and goes on from its answer with the same bits") {
    Engine engine(load_for_drafts(hybrid_model));
    Engine plain(load(hybrid_model));
    int speculated = 0;
    for (int seed = 0; seed < 4; ++seed) {
        const GenerateOptions options{
            .sampling = {.temperature = 0.1F * static_cast<float>(seed), .seed = seed, .presence_penalty = 0.0F},
            .max_tokens = 150,
            .ignore_eos = true};
        std::vector<Token> tokens = some_tokens(30, seed);
        const Result result = engine.generate(tokens, options);
        check_same(result, plain.generate(tokens, row_by_row(options)));
        speculated += result.speculated_tokens;
        tokens.insert(tokens.end(), result.tokens.begin(), result.tokens.end());
        plain.clear_cache();
        CHECK((all_logits(engine, tokens, 179) == all_logits(plain, tokens, 179)));
    }
    CHECK(speculated > 0);
}

TEST_CASE("a hybrid's step that is stopped halfway changes no answer") {
    const Model model = load(hybrid_model, {.batch = 16});
    const std::vector prompts{some_tokens(10), some_tokens(60, 1)};
    const int stopped_step = GENERATE(0, 1, 3, 8);
    Spy spy;
    Engine engine(watched(load(hybrid_model, {.batch = 16}), spy));
    std::map<RequestId, std::vector<Token>> expected;
    for (const auto& prompt : prompts)
        expected[engine.submit(prompt, sampled(20, 1))] = Engine(model).generate(prompt, sampled(20, 1)).tokens;
    for (int step = 0; step < stopped_step; ++step) engine.step();
    std::stop_source stop;
    spy.after_delta_net = [&] { stop.request_stop(); };
    engine.step(stop.get_token());
    CHECK(stop.stop_requested());
    const auto results = drain(engine);
    for (const auto& [id, tokens] : expected) CHECK(results.at(id).tokens == tokens);
}

}  // namespace
}  // namespace qwenrt::test
