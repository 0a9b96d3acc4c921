#include <algorithm>
#include <cmath>

#include "support/catch.h"
#include "tokenizer/fixtures.h"

namespace qwenrt::test {
namespace {

using nlohmann::json;
using Tokens = std::vector<Token>;

Files piece_files(json config = json::object()) {
    config.update({{"bos_token", "<s>"}, {"eos_token", "</s>"}});
    return {{"tokenizer.model", fixture_text("pieces.model")}, {"tokenizer_config.json", config.dump()}};
}

GgufVocabulary piece_gguf() {
    const json file = fixture_json("pieces.json");
    return {.source = "test.gguf",
            .model = "llama",
            .tokens = file["tokens"],
            .token_types = file["types"],
            .scores = file["scores"],
            .bos = 1,
            .eos = 2};
}

void check_turns(const Tokenizer& tokenizer, const std::string& style) {
    const json cases = fixture_json("pieces.json")["styles"][style]["cases"];
    REQUIRE(!cases.empty());
    for (const json& each : cases) {
        const std::string text = each["text"];
        CAPTURE(style, text);
        Tokens expected = each["ids"];
        if (text.starts_with("<s>")) expected.erase(expected.begin());  // one BOS is enough
        CHECK(tokenizer.encode(text, {.parse_control = true, .add_bos = true}) == expected);
    }
}

TEST_CASE("tokenizer.model and a GGUF vocabulary give sentencepiece's ids and text") {
    const json cases = fixture_json("pieces.json")["cases"];
    REQUIRE(cases.size() > 40);
    for (const Tokenizer& tokenizer : {load_files(piece_files()).tokenizer, load_text_model(piece_gguf()).tokenizer}) {
        for (const json& each : cases) {
            const std::string text = each["text"];
            CAPTURE(text);
            CHECK(tokenizer.encode(text) == each["ids"].get<Tokens>());
            CHECK(tokenizer.decode(each["ids"].get<Tokens>()) == each["decoded"].get<std::string>());
        }
        CHECK(std::ranges::equal(tokenizer.end_tokens(), Tokens{2}));
        check_turns(tokenizer, "normalizer");
    }
}

TEST_CASE("The space after a control token follows tokenizer.json") {
    const json styles = fixture_json("pieces.json")["styles"];
    for (const auto& [style, fixture] : styles.items()) {
        Files files = piece_files();
        files["tokenizer.json"] = fixture["file"].dump();
        check_turns(load_files(files).tokenizer, style);
        files.erase("tokenizer.model");
        CHECK_THAT(failure(ErrorCode::not_found, [&] { load_files(files); }), ContainsSubstring("tokenizer.model"));
    }
}

TEST_CASE("Without tokenizer.json, that space follows the settings") {
    check_turns(load_files(piece_files({{"add_prefix_space", false}})).tokenizer, "never");
    GgufVocabulary gguf = piece_gguf();
    gguf.add_space_prefix = false;
    check_turns(load_text_model(gguf).tokenizer, "never");

    const Tokenizer tokenizer = load_files(piece_files({{"legacy", false}})).tokenizer;
    const json turn = fixture_json("pieces.json")["styles"]["first"]["cases"][1];
    CHECK(tokenizer.encode(turn["text"].get<std::string>(), {.parse_control = true, .add_bos = true}) ==
          turn["ids"].get<Tokens>());
}

TEST_CASE("A piece that spans words still forms, and one that is special never does") {
    GgufVocabulary gguf = piece_gguf();
    const auto add = [&](const std::string& piece, int type) {
        gguf.tokens.push_back(piece);
        gguf.token_types.push_back(type);
        gguf.scores.push_back(-1000);
        return static_cast<Token>(gguf.tokens.size() - 1);
    };
    const Token both = add("▁the▁sea", 1);
    const Token control = add("<", 3);
    const Tokenizer tokenizer = load_text_model(gguf).tokenizer;
    CHECK(tokenizer.encode("the sea") == Tokens{both});
    CHECK(std::ranges::count(tokenizer.encode("<"), control) == 0);
    CHECK(tokenizer.decode(tokenizer.encode("<")) == "<");
}

TEST_CASE("A sentencepiece model that is damaged or of another kind is named") {
    const auto refusal = [](ErrorCode code, const std::string& model) {
        return failure(code, [&] { load_files({{"tokenizer.model", model}}); });
    };
    const std::string model = fixture_text("pieces.model");
    CHECK_THAT(refusal(ErrorCode::bad_file, model.substr(0, model.size() - 3)), ContainsSubstring("damaged"));
    // A later field overrides an earlier one.
    CHECK_THAT(refusal(ErrorCode::unsupported, model + "\x12\x02\x18\x01"), ContainsSubstring("BPE"));
    CHECK_THAT(refusal(ErrorCode::unsupported, model + "\x1A\x02\x20\x01"),
               ContainsSubstring("remove_extra_whitespaces"));
    CHECK_THAT(refusal(ErrorCode::unsupported, model + "\x1A\x03\x12\x01x"), ContainsSubstring("normalization"));

    const auto gguf_refusal = [](void (*change)(GgufVocabulary&)) {
        GgufVocabulary gguf = piece_gguf();
        change(gguf);
        return failure(ErrorCode::bad_file, [&] { load_text_model(gguf); });
    };
    CHECK_THAT(gguf_refusal([](auto& g) { g.scores.clear(); }), ContainsSubstring("scores"));
    CHECK_THAT(gguf_refusal([](auto& g) { g.scores.back() = NAN; }), ContainsSubstring("not a number"));
    CHECK_THAT(gguf_refusal([](auto& g) { g.tokens[9] = "<0xZZ>"; }), ContainsSubstring("token 9"));
    CHECK_THAT(gguf_refusal([](auto& g) { g.token_types[9] = 5; }), ContainsSubstring("256"));
}

}  // namespace
}  // namespace qwenrt::test
