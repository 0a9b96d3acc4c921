// What users read. tests/data/README.md lists the chats that tiny-qwen2 knows.
#include <algorithm>
#include <fstream>
#include <iterator>

#include "core/engine/helpers.h"
#include "support/catch.h"
#include "support/temp_folder.h"

namespace qwenrt::test {
namespace {

const std::vector<Message> hello{{"user", "Hello"}};
const std::vector<Message> chinese{{"user", "Greet me in Chinese."}};
const std::vector<Message> sky{{"user", "Why is the sky blue?"}};
const std::string sky_reasoning = "Light scatters in the air. Blue light scatters the most.";
const std::string sky_answer = "The air scatters blue light.";

// tiny-qwen2, with `from` replaced in one of its files.
Model edited_model(const std::string& file, const std::string& from, const std::string& to) {
    const TempFolder folder;
    std::filesystem::copy("data/tiny-qwen2", folder.path());
    std::ifstream in(folder.path() / file, std::ios::binary);
    std::string bytes(std::istreambuf_iterator<char>(in), {});
    folder.write(file, bytes.replace(bytes.find(from), from.size(), to));
    return load(folder.path());
}

// As R1's templates do, these two ignore enable_thinking. The newer one opens the think block itself.
Model with_r1_template(bool opens_block) {
    return edited_model("tokenizer_config.json", "{% if enable_thinking is defined and not enable_thinking %}",
                        opens_block ? "{{ '<think>\\\\n' }}{% if false %}" : "{% if false %}");
}

GenerateOptions with(GenerateOptions options) {
    options.sampling = greedy.sampling;
    options.max_tokens = options.max_tokens.value_or(100);
    return options;
}

TEST_CASE("a chat streams its answer, and stops at the end token") {
    Engine engine(load(GENERATE("data/tiny-qwen2", "data/tiny-qwen2.gguf")));
    std::vector<std::string> pieces;
    const Result result = engine.chat(chinese, greedy, [&](const Piece& piece) { pieces.emplace_back(piece.text); });
    CHECK(pieces == std::vector<std::string>{"你", "好", "，", "世", "界", "！", "🌍"});
    CHECK(result.text == "你好，世界！🌍");
    CHECK(result.reasoning.empty());
    CHECK(result.tokens == engine.model().tokenizer().encode(result.text));
    CHECK(result.finish_reason == FinishReason::stop);
}

TEST_CASE("a limit or a stop request never leaves half a character") {
    Engine engine(load("data/tiny-qwen2"));
    const Result limited = engine.chat(chinese, with({.max_tokens = 8}));
    CHECK(limited.text == "你好");
    CHECK(limited.tokens.size() == 8);
    CHECK(limited.finish_reason == FinishReason::length);

    std::stop_source stop;
    const auto press_stop = [&](const Piece&) { stop.request_stop(); };
    const Result stopped = engine.chat(chinese, greedy, press_stop, stop.get_token());
    CHECK(stopped.text == "你");
    CHECK(stopped.finish_reason == FinishReason::cancelled);
}

TEST_CASE("stop strings span tokens, and apply to the answer only") {
    Engine engine(load("data/tiny-qwen2"));
    CHECK(engine.chat(chinese, with({.stop = {"，世界"}})).text == "你好");
    CHECK(engine.chat(chinese, with({.stop = {"🌍 and more"}})).text == "你好，世界！🌍");
    const Result result = engine.chat(sky, with({.stop = {"scatters", "\n"}}));
    CHECK(result.reasoning == sky_reasoning);
    CHECK(result.text == "The air ");
    CHECK(result.stop_string == "scatters");
    CHECK(result.finish_reason == FinishReason::stop);
}

TEST_CASE("a stop string may spell a special token") {
    const std::string flags = R"(","single_word":false,"lstrip":false,"rstrip":false,"normalized":false,"special":)";
    Engine engine(edited_model("tokenizer.json", "</think>" + flags + "false", "<|next_file|>" + flags + "true"));
    const std::string before = "<think>\n" + sky_reasoning + "\n";
    const Result result = engine.chat(sky, with({.stop = {"<|next_file|>"}, .split_reasoning = false}));
    CHECK(result.text == before);
    CHECK(result.stop_string == "<|next_file|>");
    CHECK(result.finish_reason == FinishReason::stop);
    CHECK(engine.chat(sky, with({.stop = {"next_file"}, .split_reasoning = false})).text.ends_with(sky_answer));
    CHECK(engine.chat(sky, with({.stop = {"<|next_file|>"}})).reasoning.ends_with(sky_answer));
}

TEST_CASE("reasoning is split from the answer with old and new templates") {
    const bool opens_block = GENERATE(false, true);
    CAPTURE(opens_block);
    Engine engine(with_r1_template(opens_block));
    std::array<std::string, 2> streamed;
    const Result result = engine.chat(sky, greedy, [&](const Piece& p) { streamed[p.is_reasoning] += p.text; });
    CHECK(result.reasoning == sky_reasoning);
    CHECK(result.text == sky_answer);
    CHECK(streamed == std::array{sky_answer, sky_reasoning});

    const Result spent = engine.chat(sky, with({.max_tokens = 6}));
    CHECK(spent.text.empty());
    CHECK(sky_reasoning.starts_with(spent.reasoning));
    CHECK(spent.finish_reason == FinishReason::length);

    const Result unthinking = engine.chat(sky, with({.reasoning_budget = 0}));
    CHECK(unthinking.reasoning.empty());
    CHECK(unthinking.text == sky_answer);

    const auto first_word = engine.model().tokenizer().encode(opens_block ? "Light" : "\nLight");
    const Result hurried = engine.chat(sky, with({.reasoning_budget = static_cast<int>(first_word.size())}));
    CHECK(hurried.reasoning == "Light");
    CHECK(hurried.text == sky_answer);
    CHECK(engine.chat(sky, with({.reasoning_budget = 90})).tokens == result.tokens);
}

TEST_CASE("without thinking, a template that can close the block does so, and every token goes to the answer") {
    Engine engine(GENERATE(true, false) ? load("data/tiny-qwen2") : with_r1_template(true));
    CHECK(engine.chat(sky, with({.reasoning_budget = 0})).tokens == engine.model().tokenizer().encode(sky_answer));
}

TEST_CASE("think tags may be control tokens") {
    const std::string flags =
        R"(think>","single_word":false,"lstrip":false,"rstrip":false,"normalized":false,"special":)";
    const std::string tag = GENERATE("<", "</");
    Engine engine(edited_model("tokenizer.json", tag + flags + "false", tag + flags + "true"));
    const Result result = engine.chat(sky, greedy);
    CHECK(result.reasoning == sky_reasoning);
    CHECK(result.text == sky_answer);
}

TEST_CASE("unsplit, a think block is text like any other") {
    Engine engine(load("data/tiny-qwen2"));
    const Result result = engine.chat(sky, with({.stop = {"Blue"}, .split_reasoning = false}));
    CHECK(result.text == "<think>\nLight scatters in the air. ");
    CHECK(result.reasoning.empty());
}

TEST_CASE("tool calls leave the answer, and the last one allowed ends it") {
    // The token with which the model opens its reasoning now spells a call.
    Engine engine(edited_model("tokenizer.json", R"("<think>")", R"("<tool_call>{\"name\": \"look\"}</tool_call>")"));
    const Result first = engine.chat(sky, with({.max_tool_calls = 1}));
    REQUIRE(first.tool_calls.size() == 1);
    CHECK(first.tool_calls[0].name == "look");
    CHECK(first.tokens.size() == 1);
    CHECK(first.finish_reason == FinishReason::stop);
    CHECK(engine.chat(sky, with({.stop = {"look", " in"}, .max_tool_calls = 2})).text == "\nLight scatters");
    CHECK(engine.chat(sky, greedy).text.starts_with("<tool_call>"));
}

TEST_CASE("chat() offers its tools, or says that the template cannot") {
    const GenerateOptions options = with({.max_tokens = 0, .tools = {R"({"name": "look"})"}});
    Engine engine(edited_model("tokenizer_config.json", "{% for", "{{ tools[0].name if tools }}{% for"));
    CHECK(engine.chat(sky, options).prompt_tokens > engine.chat(sky, greedy).prompt_tokens);
    CHECK(fails_with(ErrorCode::unsupported, [&] { Engine(load("data/tiny-qwen2")).chat(sky, options); }));
}

TEST_CASE("the tags of tool calls may be control tokens") {
    const std::string flags = R"(>","single_word":false,"lstrip":false,"rstrip":false,"normalized":false,"special":)";
    Engine engine(edited_model("tokenizer.json", "<think" + flags + "false", "<tool_call" + flags + "true"));
    CHECK(engine.chat(sky, with({.max_tool_calls = 1})).text.starts_with("<tool_call>\nLight"));
    CHECK(engine.chat(sky, greedy).text.starts_with("\nLight"));
}

TEST_CASE("a template supports tools if it lists them and asks for Qwen's format") {
    const auto supports_tools = [](const std::string& added) {
        return edited_model("tokenizer_config.json", "{% for", added + "{% for").chat_template().supports_tools();
    };
    CHECK(supports_tools("{{ tools | tojson }} <tool_call>"));
    CHECK_FALSE(supports_tools("{{ tools | tojson }}"));
    CHECK_FALSE(supports_tools("<tool_call>"));
}

TEST_CASE("log-probabilities stream with the text, forced tokens included") {
    Engine engine(load("data/tiny-qwen2"));
    std::vector<Token> streamed;
    const Result result = engine.chat(sky, with({.reasoning_budget = 3, .logprobs = 1}), [&](const Piece& piece) {
        for (const ScoredToken& scored : piece.logprobs) streamed.push_back(scored.likeliest.at(0).token);
    });
    CHECK(streamed == result.tokens);
    CHECK(result.reasoning_tokens == 3);
    CHECK(result.logprobs.at(3).logprob < 0);
    CHECK(result.logprobs.at(4).logprob == 0);
}

TEST_CASE("a block opened and closed by ordinary tokens counts too") {
    Engine engine(load("data/tiny-llama"));
    const Tokenizer& tokenizer = engine.model().tokenizer();
    GenerateOptions options = sampled(30, 1);
    options.reasoning_budget = 4;
    const Result result = engine.generate(tokenizer.encode("Well: <think>\n"), options);
    CHECK(tokenizer.decode(std::span(result.tokens).subspan(4)).starts_with("\n</think>\n\n"));
    CHECK(result.tokens.size() == 30);
    CHECK_FALSE(result.text.empty());
    CHECK_THAT(result.reasoning + result.text, !ContainsSubstring("think>"));
}

TEST_CASE("a model that does not think is unaffected, even by a tag that the user typed") {
    Engine engine(load("data/tiny-llama"));
    const std::vector<Message> messages{{"user", "Explain <think>"}};
    GenerateOptions options = sampled(30, 1);
    const Result plain = engine.chat(messages, options);
    CHECK(plain.reasoning.empty());
    options.reasoning_budget = GENERATE(0, 3);
    CHECK(engine.chat(messages, options).text == plain.text);
}

TEST_CASE("at any temperature, padding is never sampled and control tokens never show") {
    Engine engine(load(GENERATE("data/tiny-qwen2", "data/tiny-qwen2.gguf")));
    const Sampling flat{.temperature = 1000.0F, .top_k = GENERATE(0, 128), .seed = 3};
    const Result result = engine.chat(hello, {.sampling = flat, .max_tokens = 1500, .ignore_eos = true});
    REQUIRE(result.tokens.size() == 1500);
    CHECK(std::ranges::max(result.tokens) <= *engine.model().tokenizer().find("</think>"));
    CHECK_THAT(result.text, !ContainsSubstring("<|im_start|>"));
    if (flat.top_k == 0) CHECK(std::ranges::count(result.tokens, engine.model().tokenizer().find("<|im_start|>")) > 0);
}

TEST_CASE("every declared end token stops generation") {
    const Token comma = *load("data/tiny-qwen2").tokenizer().find(",");
    Engine engine(edited_model("generation_config.json", "[", "[" + std::to_string(comma) + ","));
    CHECK(engine.chat({{"user", "Count to ten."}}, greedy).text == "one");
    CHECK(engine.chat(hello, greedy).text == "Hello! How can I help you today?");
}

TEST_CASE("non-finite logits are an error") {
    std::ifstream in("data/tiny-qwen2/model.safetensors", std::ios::binary);
    const std::string layer_weights = std::string(std::istreambuf_iterator<char>(in), {}).substr(100000, 16);
    Engine engine(edited_model("model.safetensors", layer_weights, std::string(16, '\xff')));
    CHECK(fails_with(ErrorCode::numerical, [&] { engine.chat(hello, greedy); }));
    CHECK(fails_with(ErrorCode::numerical, [&] { engine.chat(hello, sampled(5, 0)); }));
    CHECK(fails_with(ErrorCode::numerical, [&] { all_logits(engine, some_tokens(3)); }));
}

}  // namespace
}  // namespace qwenrt::test
