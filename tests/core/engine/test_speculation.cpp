#include "core/engine/draft_helpers.h"

namespace qwenrt::test {
namespace {

// Models with random weights fall into loops, which a little heat and a penalty disturb now and then.
GenerateOptions looping(int seed) {
    return {.sampling = {.temperature = seed == 0 ? 0 : 0.15F,
                         .top_k = seed % 2 == 0 ? 0 : 5,
                         .repeat_penalty = seed % 3 == 0 ? 1 : 1.05F,
                         .seed = seed},
            .max_tokens = 150,
            .ignore_eos = true};
}

TEST_CASE("speculation saves steps, and changes neither the text nor the cache") {
    const char* path = GENERATE("data/tiny-qwen2.gguf", "data/tiny-mixed.gguf");
    const CacheType cache = GENERATE(CacheType::f16, CacheType::q8_0);
    CAPTURE(path, cache);
    Spy spy;
    Engine engine(watched(load_for_drafts(path, with_cache(cache)), spy));
    Engine plain(load(path, with_cache(cache)));
    for (int seed = 0; seed < 6; ++seed) {
        CAPTURE(seed);
        std::vector<Token> tokens = some_tokens(30, seed);
        spy.attentions = 0;
        const Result result = engine.generate(tokens, looping(seed));
        check_same(result, plain.generate(tokens, row_by_row(looping(seed))));
        CHECK(spy.attentions == 3 * (150 - result.speculated_tokens));
        CHECK(result.speculated_tokens > 0);

        tokens.insert(tokens.end(), result.tokens.begin(), result.tokens.end());
        CHECK((all_logits(engine, tokens, 179) == all_logits(plain, tokens, 179)));
    }
}

TEST_CASE("requests that speculate together, short of pages, get their own text") {
    const Model model = load_for_drafts("data/tiny-mixed.gguf", {.context = GENERATE(192, 1024)});
    Engine crowded(model);
    std::map<RequestId, Result> expected;
    for (int seed = 0; seed < 3; ++seed) {
        const std::vector<Token> prompt = some_tokens(42, seed);
        expected[crowded.submit(prompt, looping(seed))] = Engine(model).generate(prompt, row_by_row(looping(seed)));
    }
    int speculated = 0;
    for (const auto& [id, result] : drain(crowded)) {
        check_same(result, expected.at(id));
        speculated += result.speculated_tokens;
    }
    CHECK(speculated > 0);
}

TEST_CASE("a draft ends at a limit, a stop string or the reasoning budget") {
    const Model model = load_for_drafts("data/tiny-qwen2.gguf");
    const std::vector<Token> question = model.chat_template().encode({{"user", "Why is the sky blue?"}});
    const Result whole = Engine(model).generate(question, greedy);
    // The same exchange once before lets all of the answer be drafted.
    std::vector<Token> prompt = question;
    prompt.insert(prompt.end(), whole.tokens.begin(), whole.tokens.end());
    prompt.insert(prompt.end(), question.begin(), question.end());

    int speculated = 0;
    for (int cut = 1; cut < std::ssize(whole.tokens); ++cut) {
        CAPTURE(cut);
        GenerateOptions options = greedy;
        if (cut % 3 == 0) options.max_tokens = cut;
        if (cut % 3 == 1) options.reasoning_budget = cut;
        if (cut % 3 == 2) options.stop = {whole.text.substr(cut % whole.text.size(), 2)};
        const Result result = Engine(model).generate(prompt, options);
        check_same(result, Engine(model).generate(prompt, row_by_row(options)));
        speculated += result.speculated_tokens;
    }
    CHECK(speculated > 0);
}

}  // namespace
}  // namespace qwenrt::test
