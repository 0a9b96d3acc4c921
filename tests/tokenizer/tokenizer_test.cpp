#include <algorithm>

#include "support/catch.h"
#include "tokenizer/fixtures.h"
#include "tokenizer/nfc.h"
#include "tokenizer/stream_decoder.h"

namespace qwenrt::test {
namespace {

using nlohmann::json;
using Tokens = std::vector<Token>;

Tokenizer qwen() { return load_files(with_tokenizer_json("qwen2")).tokenizer; }

void check_against_oracle(const Tokenizer& tokenizer, const std::string& pre) {
    const json cases = fixture_json("token_cases.json")["encode"];
    REQUIRE(cases.size() > 40);
    for (const json& each : cases) {
        const std::string text = each["text"];
        CAPTURE(pre, text);
        CHECK(tokenizer.encode(text, {.parse_control = true, .add_bos = true}) == each[pre].get<Tokens>());
    }
}

std::vector<std::string> end_token_texts(const Tokenizer& tokenizer) {
    std::vector<std::string> texts;
    for (const Token token : tokenizer.end_tokens()) texts.emplace_back(tokenizer.bytes(token));
    return texts;
}

TEST_CASE("A GGUF file's EOS of plain text gives way to Hunyuan's own") {
    GgufVocabulary gguf = as_gguf("qwen2");
    gguf.eos = load_text_model(gguf).tokenizer.find("$");
    const auto ends_at_dollar = [&] {
        return std::ranges::count(end_token_texts(load_text_model(gguf).tokenizer), "$") > 0;
    };
    CHECK(ends_at_dollar());
    gguf.tokens.emplace_back("<|eos|>");
    gguf.token_types.push_back(3);
    CHECK_FALSE(ends_at_dollar());
    gguf.chat_template = "{{ eos_token }}";
    CHECK(load_text_model(gguf).chat_template.render({{"user", ""}}) == "<|eos|>");
}

TEST_CASE("Every form of a tokenizer gives the ids of the tokenizers package") {
    for (const std::string pre : {"qwen2", "qwen35", "smollm", "llama-bpe", "hunyuan-dense"}) {
        check_against_oracle(load_files(with_tokenizer_json(pre)).tokenizer, pre);
        check_against_oracle(load_text_model(as_gguf(pre)).tokenizer, pre);
    }
    check_against_oracle(load_files(qwen_vocab_and_merges()).tokenizer, "qwen2");
    Files files = qwen_vocab_and_merges();
    files["config.json"] = R"({"model_type": "qwen3_5_moe"})";
    check_against_oracle(load_files(files).tokenizer, "qwen35");
}

TEST_CASE("Files as users save them give the same ids") {
    Files files = qwen_vocab_and_merges();
    std::string merges = "\xEF\xBB\xBF";
    for (const char byte : files["merges.txt"]) merges += byte == '\n' ? "\r\n" : std::string(1, byte);
    files["merges.txt"] = merges;
    check_against_oracle(load_files(files).tokenizer, "qwen2");

    // Sorted keys put the merges before the vocabulary. Older files have each merge as one string.
    json file = fixture_json("qwen2.json");
    file["model"]["merges"] = as_gguf("qwen2").merges;
    check_against_oracle(load_files({{"tokenizer.json", "\xEF\xBB\xBF" + file.dump(2)}}).tokenizer, "qwen2");
}

TEST_CASE("A null in a tokenizer's files is as good as no field, unless the field is needed") {
    json file = fixture_json("qwen2.json");
    for (const char* key : {"type", "ignore_merges", "byte_fallback"}) file["model"][key] = nullptr;
    const std::string nulls =
        "\uFEFF"
        R"({"eos_token_id": null, "eos_token": null, "bos_token": null,
        "add_bos_token": null, "added_tokens_decoder": null, "additional_special_tokens": null, "chat_template": null})";
    Files files{{"tokenizer.json", file.dump()}, {"added_tokens.json", "null"}};
    for (const std::string name : {"tokenizer_config", "special_tokens_map", "generation_config", "config"}) {
        files[name + ".json"] = nulls;
    }
    check_against_oracle(load_files(files).tokenizer, "qwen2");

    const auto without = [](const char* key) {
        return failure(ErrorCode::bad_file, [&] { load_changed(key, "null"); });
    };
    CHECK_THAT(without("/model/merges"), ContainsSubstring("no merges"));
    CHECK_THAT(without("/model/vocab"), ContainsSubstring("no ordinary tokens"));
}

TEST_CASE("A tokenizer's file that is not UTF-8 is called so") {
    for (const std::string name : {"vocab.json", "merges.txt", "tokenizer_config.json", "chat_template.jinja"}) {
        Files files = qwen_vocab_and_merges();
        files[name].insert(0, " \xBA\xA3");  // GBK
        CHECK_THAT(failure(ErrorCode::bad_file, [&] { load_files(files); }),
                   ContainsSubstring(name + " is not valid UTF-8: byte 0xBA at offset 1"));
    }
}

TEST_CASE("Decoding replaces broken characters as the tokenizers package does") {
    const Tokenizer tokenizer = qwen();
    const json cases = fixture_json("token_cases.json")["decode"];
    for (const json& each : cases)
        CHECK(tokenizer.decode(each["ids"].get<Tokens>()) == each["text"].get<std::string>());
}

TEST_CASE("A stream gives whole characters only") {
    StreamDecoder decoder;
    CHECK(decoder.push("a\xF0\x9F") == "a");
    CHECK(decoder.push("\x98").empty());
    CHECK(decoder.push("\x80\xE6") == "😀");
    CHECK(decoder.push("b\xED\xA0") == "\uFFFDb\uFFFD\uFFFD");  // a surrogate is not held back
    CHECK(decoder.push("\xE6\xAD").empty());
    CHECK(decoder.finish() == "\uFFFD");
    CHECK(decoder.finish().empty());
}

TEST_CASE("Control tokens match on request, and user-defined ones always") {
    const Tokenizer tokenizer = qwen();
    for (const std::string text : {"<|im_end|>", "<sep>", "<｜User｜>"}) {
        const Token token = tokenizer.find(text).value();
        CHECK(tokenizer.is_control(token));
        CHECK(tokenizer.encode(text, {.parse_control = true}) == Tokens{token});
        CHECK(tokenizer.encode(text).size() > 1);
        CHECK(tokenizer.decode(tokenizer.encode(text)) == text);
    }
    CHECK(tokenizer.encode("<think>") == Tokens{tokenizer.find("<think>").value()});
}

TEST_CASE("An added token marked normalized matches after NFC") {
    const Token last = qwen().size() - 1;
    const json token = {{"id", last}, {"content", "é!"}, {"normalized", true}};
    CHECK(load_changed("/added_tokens/11", token.dump()).encode("e\u0301!") == Tokens{last});
}

TEST_CASE("Long runs take near-linear time", "[slow]") {
    const Tokenizer tokenizer = qwen();
    const json expected = fixture_json("token_cases.json")["long_run"];
    const Tokens run = tokenizer.encode(std::string(43'000, 'A'));
    CHECK(run.size() == expected["count"].get<std::size_t>());
    CHECK(Tokens{run.front(), run.back()} == Tokens{expected["first"], expected["last"]});

    // Quadratic work on any of these would take many minutes.
    for (const std::string_view unit : {"A", " ", " \n", "1", "<", "a "}) {
        const std::string text = repeated(unit, 200'000) + "x";
        CHECK((tokenizer.decode(tokenizer.encode(text)) == text));
    }
    const std::string marks = "q" + repeated("\u0301\u0323", 200'000);
    CHECK((to_nfc(marks) == "q" + repeated("\u0323", 200'000) + repeated("\u0301", 200'000)));
}

TEST_CASE("Text that is not UTF-8 is refused with the offset") {
    const Tokenizer tokenizer = qwen();
    for (const std::string bad : {"\xE6\xAD", "\xE6\xADx", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\x80"}) {
        CHECK_THAT(failure(ErrorCode::invalid_argument, [&] { (void)tokenizer.encode("ab海" + bad); }),
                   ContainsSubstring("offset 5"));
    }
}

TEST_CASE("Padding rows are not tokens") {
    GgufVocabulary gguf = as_gguf("qwen2");
    const int real = static_cast<int>(gguf.tokens.size());
    for (const int type : {5, 4}) {
        gguf.tokens.push_back("[PAD" + std::to_string(gguf.tokens.size()) + "]");
        gguf.token_types.push_back(type);
    }
    const Tokenizer tokenizer = load_text_model(gguf).tokenizer;
    CHECK(tokenizer.size() == real);
    CHECK(tokenizer.bytes(real + 1).empty());
    CHECK_THAT(failure(ErrorCode::invalid_argument, [&] { (void)tokenizer.bytes(-1); }), ContainsSubstring("-1"));
}

TEST_CASE("End tokens come from every file, and ordinary text is not among them") {
    const Tokenizer plain = qwen();
    const auto id = [&](std::string_view text) { return std::to_string(plain.find(text).value()); };
    CHECK(end_token_texts(plain) == std::vector<std::string>{"<|endoftext|>", "<|im_end|>", eos_text});
    CHECK_FALSE(plain.is_control(plain.find("</s>").value()));

    const Files files = {
        {"tokenizer_config.json", R"({"eos_token": {"content": "<sep>"}})"},
        {"generation_config.json", R"({"eos_token_id": [)" + id("<think>") + "," + id("<|im_end|>") + ", 151645]}"},
        {"config.json", R"({"eos_token_id": )" + id("</think>") + "}"},
    };
    CHECK(end_token_texts(load_files(with_tokenizer_json("qwen2", files)).tokenizer) ==
          std::vector<std::string>{"<|endoftext|>", "<|im_end|>", eos_text, "<sep>", "<think>", "</think>"});

    GgufVocabulary gguf = as_gguf("qwen2");
    gguf.eot = plain.find("<sep>");
    CHECK(end_token_texts(load_text_model(gguf).tokenizer) ==
          std::vector<std::string>{"<|endoftext|>", "<|im_end|>", eos_text, "<sep>"});
}

TEST_CASE("BOS is the tokenizer's, once, and only for a model that wants it") {
    const Tokenizer plain = qwen();
    const Token bos = plain.find(bos_text).value();
    const Token letter = plain.find("a").value();
    CHECK(plain.encode("a", {.add_bos = true}) == Tokens{letter});

    const Files files = {{"tokenizer_config.json", json{{"add_bos_token", true}, {"bos_token", bos_text}}.dump()},
                         {"config.json", json{{"bos_token_id", plain.find(eos_text).value()}}.dump()}};
    GgufVocabulary gguf = as_gguf("qwen2");
    gguf.add_bos = true;
    gguf.bos = gguf.eos;  // as converted from R1's config.json
    for (const TextModel& model : {load_files(with_tokenizer_json("qwen2", files)), load_text_model(gguf)}) {
        CHECK(model.tokenizer.encode("a") == Tokens{letter});
        CHECK(model.tokenizer.encode("a", {.add_bos = true}) == Tokens{bos, letter});
        CHECK(model.tokenizer.encode(bos_text + "a", {.parse_control = true, .add_bos = true}) == Tokens{bos, letter});
    }
}

TEST_CASE("A setting of tokenizer.json that is not implemented, or is damaged, is named") {
    const auto refusal = [](const std::string& pointer, const std::string& value,
                            ErrorCode code = ErrorCode::unsupported) {
        return failure(code, [&] { load_changed(pointer, value); });
    };
    const std::string split = "/pre_tokenizer/pretokenizers/0";
    CHECK_THAT(refusal("/model/type", R"("WordPiece")"), ContainsSubstring("WordPiece"));
    CHECK_THAT(refusal("/model/type", R"("Unigram")"), ContainsSubstring("Unigram"));
    CHECK_THAT(refusal("/model/dropout", "0.1"), ContainsSubstring("dropout"));
    CHECK_THAT(refusal("/model/end_of_word_suffix", R"("</w>")"), ContainsSubstring("end_of_word_suffix"));
    CHECK_THAT(refusal("/normalizer/type", R"("NFKC")"), ContainsSubstring("NFKC"));
    CHECK_THAT(refusal("/pre_tokenizer", R"({"type": "Metaspace"})"), ContainsSubstring("Metaspace"));
    CHECK_THAT(refusal("/pre_tokenizer/pretokenizers/1/add_prefix_space", "true"), ContainsSubstring("add_prefix"));
    CHECK_THAT(refusal(split + "/behavior", R"("Removed")"), ContainsSubstring("Removed"));
    CHECK_THAT(refusal(split + "/pattern/Regex", R"("[a&&b]")"), ContainsSubstring("&&"));
    CHECK_THAT(refusal(split + "/pattern/Regex", R"("a*")"), ContainsSubstring("empty"));
    CHECK_THAT(refusal(split + "/pattern/Regex", R"("(a")"), ContainsSubstring("parenthesis"));
    CHECK_THAT(refusal("/added_tokens/0/rstrip", "true"), ContainsSubstring("rstrip"));
    CHECK_THAT(refusal("/post_processor", R"({"type": "BertProcessing"})"), ContainsSubstring("BertProcessing"));

    CHECK_THAT(refusal("/model/vocab/a", "-1", ErrorCode::bad_file), ContainsSubstring(R"("a")"));
    CHECK_THAT(refusal("/model/vocab/a", "4000000000", ErrorCode::bad_file), ContainsSubstring("4000000000"));
    CHECK_THAT(refusal("/model/merges/2", R"(["a", "zzz"])", ErrorCode::bad_file), ContainsSubstring("merge 3"));
    CHECK_THAT(refusal("/model/merges/2", "7", ErrorCode::bad_file), ContainsSubstring("merge"));
    CHECK_THAT(refusal("/added_tokens/0", "[]", ErrorCode::bad_file), ContainsSubstring("added token"));
}

TEST_CASE("A folder without a usable tokenizer says why") {
    const auto refusal = [](ErrorCode code, const Files& files) { return failure(code, [&] { load_files(files); }); };
    CHECK_THAT(refusal(ErrorCode::not_found, {}), ContainsSubstring("tokenizer.json"));
    CHECK_THAT(refusal(ErrorCode::bad_file, {{"tokenizer.model", "x"}}), ContainsSubstring("sentencepiece"));
    CHECK_THAT(refusal(ErrorCode::unsupported, {{"vocab.json", "{}"}}), ContainsSubstring("tokenizer_class"));
    const std::string cut = fixture_text("qwen2.json").substr(0, 4000);
    CHECK_THAT(refusal(ErrorCode::bad_file, {{"tokenizer.json", cut}}), ContainsSubstring("not valid JSON"));
    const std::string deep(100'000, '[');
    CHECK_THAT(refusal(ErrorCode::bad_file, {{"tokenizer.json", deep}}), ContainsSubstring("64 levels"));
}

TEST_CASE("Bad GGUF metadata is named") {
    const auto refusal = [](ErrorCode code, void (*change)(GgufVocabulary&)) {
        GgufVocabulary gguf = as_gguf("qwen2");
        change(gguf);
        return failure(code, [&] { load_text_model(gguf); });
    };
    CHECK_THAT(refusal(ErrorCode::unsupported, [](auto& g) { g.model = "bert"; }), ContainsSubstring("bert"));
    CHECK_THAT(refusal(ErrorCode::unsupported, [](auto& g) { g.pre = "tekken"; }), ContainsSubstring("tekken"));
    CHECK_THAT(refusal(ErrorCode::unsupported, [](auto& g) { g.pre = ""; }), ContainsSubstring("missing"));
    CHECK_THAT(refusal(ErrorCode::bad_file, [](auto& g) { g.eos = 9999; }), ContainsSubstring("eos_token_id is 9999"));
    CHECK_THAT(refusal(ErrorCode::bad_file, [](auto& g) { g.token_types.pop_back(); }),
               ContainsSubstring("token_type"));
    CHECK_THAT(refusal(ErrorCode::bad_file, [](auto& g) { g.merges.clear(); }), ContainsSubstring("no merges"));
}

}  // namespace
}  // namespace qwenrt::test
