// Grammars in the engine. tests/data/README.md lists the chats that tiny-qwen2 knows.
#include <regex>

#include "core/engine/draft_helpers.h"

namespace qwenrt::test {
namespace {

constexpr const char* person = R"({"type": "object", "required": ["full_name", "is_adult", "age_in_years"],
    "additionalProperties": false, "properties": {"full_name": {"enum": ["张三", "张四", "Ann"]},
    "is_adult": {"type": "boolean"}, "age_in_years": {"type": "integer", "minimum": 0, "maximum": 99}}})";
const std::regex any_person(
    R"x(\{"full_name": "(张三|张四|Ann)", "is_adult": (true|false), "age_in_years": [0-9]{1,2}\})x");

GenerateOptions bound_by(const Model& model, const GrammarOptions& grammar, GenerateOptions options) {
    options.grammar = Grammar::compile(model.tokenizer(), grammar);
    options.ignore_eos = false;
    return options;
}

TEST_CASE("an answer meets its schema, and is the same alone, in a batch and without drafts") {
    const Model model = load("data/tiny-llama.gguf");
    Engine engine(model);
    std::vector<GenerateOptions> requests;
    for (int seed = 0; seed < 4; ++seed) {
        requests.push_back(bound_by(model, {.json_schema = person}, sampled(200, seed)));
        requests.back().sampling.frequency_penalty = 0.5F;
        engine.submit(some_tokens(5, seed), requests.back());
    }
    for (int seed = 0; const auto& [id, result] : drain(engine)) {
        CAPTURE(result.text);
        CHECK(result.finish_reason == FinishReason::stop);
        CHECK(std::regex_match(result.text, any_person));
        CHECK(2 * result.speculated_tokens > std::ssize(result.tokens));
        requests[seed].speculate = false;
        CHECK(engine.generate(some_tokens(5, seed), requests[seed]).tokens == result.tokens);
        ++seed;
    }
}

TEST_CASE("a grammar binds the answer, and never the reasoning") {
    const Model model = load("data/tiny-qwen2.gguf");
    Engine engine(model);
    const std::vector<Message> sky{{"user", "Why is the sky blue?"}};
    GenerateOptions options = bound_by(model, {.regex = "  <(yes|no)>\n"}, greedy);
    const auto [budget, reasoning] = GENERATE(table<std::optional<int>, std::string>(
        {{std::nullopt, "Light scatters in the air. Blue light scatters the most."}, {0, ""}, {2, "L.*"}}));
    options.reasoning_budget = budget;
    const std::vector<Token> prompt = model.chat_template().encode(sky, {.enable_thinking = budget != 0});
    std::string streamed;
    const Result result = engine.generate(prompt, options, [&](const Piece& piece) {
        if (!piece.is_reasoning) streamed += piece.text;
    });
    CAPTURE(result.reasoning, result.text);
    CHECK(std::regex_match(result.reasoning, std::regex(reasoning)));
    CHECK((result.text == "  <yes>\n" || result.text == "  <no>\n"));
    CHECK(streamed == result.text);
}

TEST_CASE("drafts from earlier text stop where they leave the grammar") {
    const Model model = load("data/tiny-llama.gguf");
    Engine engine(model);
    GenerateOptions options = bound_by(model, {.regex = "(ab|ba){20}[xy]"}, greedy);
    options.sampling.repeat_penalty = 1;
    const Result drafted = engine.generate(model.tokenizer().encode("abababababababababab"), options);
    options.speculate = false;
    CHECK(drafted.tokens == engine.generate(model.tokenizer().encode("abababababababababab"), options).tokens);
    CHECK(std::regex_match(drafted.text, std::regex("(ab|ba){20}[xy]")));
}

TEST_CASE("a network's drafts keep to the grammar, and give way to the text that it forces") {
    const char* path = "data/tiny-qwen35.gguf";
    const Model model = load_for_drafts(path, {.draft_model = GENERATE_COPY(as<const char*>{}, "", path)});
    for (const GrammarOptions& grammar : {GrammarOptions{.json_schema = person}, {.regex = "[ -~]{30}"}}) {
        const GenerateOptions options = bound_by(model, grammar, sampled(100, 1));
        check_same(Engine(model).generate(some_tokens(9), options),
                   Engine(model).generate(some_tokens(9), row_by_row(options)));
    }
}

TEST_CASE("a grammar that cannot be followed is refused") {
    const Model model = load("data/tiny-llama.gguf");
    Engine engine(model);
    GenerateOptions options = bound_by(model, {.regex = "a"}, greedy);
    options.ignore_eos = true;
    CHECK_THROWS_WITH(engine.generate({1}, options), ContainsSubstring("ignore_eos"));
    CHECK_THROWS_WITH(engine.generate({1}, bound_by(load("data/tiny-qwen2.gguf"), {.regex = "a"}, greedy)),
                      ContainsSubstring("another model"));
}

}  // namespace
}  // namespace qwenrt::test
