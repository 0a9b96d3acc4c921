#include "tokenizer/fixtures.h"

#include "core/formats/text_file.h"
#include "support/temp_folder.h"

namespace qwenrt::test {
namespace {

using nlohmann::json;

std::string merge_line(const json& pair) { return pair[0].get<std::string>() + " " + pair[1].get<std::string>(); }

}  // namespace

std::string fixture_text(const std::string& name) { return read_small_file("tokenizer/data/" + name); }

json fixture_json(const std::string& name) { return json::parse(fixture_text(name)); }

Files with_tokenizer_json(const std::string& pre, Files others) {
    others["tokenizer.json"] = fixture_text(pre + ".json");
    return others;
}

Files qwen_vocab_and_merges() {
    const json file = fixture_json("qwen2.json");
    std::string merges = "#version: 0.2\n";
    for (const json& pair : file["model"]["merges"]) merges += merge_line(pair) + "\n";
    json config = {{"tokenizer_class", "Qwen2Tokenizer"}};
    for (const json& token : file["added_tokens"]) config["added_tokens_decoder"][token["id"].dump()] = token;
    return {{"vocab.json", file["model"]["vocab"].dump()},
            {"merges.txt", merges},
            {"tokenizer_config.json", config.dump()}};
}

GgufVocabulary as_gguf(const std::string& pre) {
    const json file = fixture_json(pre + ".json");
    GgufVocabulary gguf{.source = "test.gguf", .model = "gpt2", .pre = pre};
    gguf.tokens.resize(file["model"]["vocab"].size());
    gguf.token_types.resize(gguf.tokens.size(), 1);
    for (const auto& [text, id] : file["model"]["vocab"].items()) gguf.tokens[id.get<std::size_t>()] = text;
    for (const json& token : file["added_tokens"]) {
        if (token["content"] == bos_text) gguf.bos = token["id"].get<Token>();
        if (token["content"] == eos_text) gguf.eos = token["id"].get<Token>();
        gguf.tokens.push_back(token["content"]);
        gguf.token_types.push_back(token["special"] == true ? 3 : 4);
    }
    for (const json& pair : file["model"]["merges"]) gguf.merges.push_back(merge_line(pair));
    return gguf;
}

TextModel load_files(const Files& files) {
    const TempFolder folder;
    for (const auto& [name, contents] : files) folder.write(name, contents);
    return load_text_model(folder.path());
}

TextModel model_with(const std::string& chat_template, bool add_bos) {
    static const GgufVocabulary base = as_gguf("qwen2");
    GgufVocabulary gguf = base;
    gguf.chat_template = chat_template;
    gguf.add_bos = add_bos;
    return load_text_model(gguf);
}

std::string repeated(std::string_view text, int times) {
    std::string result;
    for (int i = 0; i < times; ++i) result += text;
    return result;
}

Tokenizer load_changed(const std::string& pointer, const std::string& value) {
    json file = fixture_json("qwen2.json");
    file[json::json_pointer(pointer)] = json::parse(value);
    return load_files({{"tokenizer.json", file.dump()}}).tokenizer;
}

std::string failure(ErrorCode code, const std::function<void()>& action) {
    try {
        action();
    } catch (const Error& error) {
        return error.code() == code ? error.what() : "error code " + std::to_string(static_cast<int>(error.code()));
    }
    return "no error";
}

}  // namespace qwenrt::test
