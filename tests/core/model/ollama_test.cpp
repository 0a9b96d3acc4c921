#include <nlohmann/json.hpp>

#include "core/model/models.h"
#include "qwenrt/model.h"

namespace qwenrt::test {
namespace {

namespace fs = std::filesystem;

class Store {
public:
    // `layers` are contents by kind.
    void add(const std::string& manifest, const std::map<std::string, std::string>& layers) {
        nlohmann::json json;
        for (const auto& [kind, contents] : layers) {
            const std::string hex = std::string(62, 'a') + std::to_string(next_blob_++);
            write("blobs/sha256-" + hex, contents);
            json["layers"].push_back(
                {{"mediaType", "application/vnd.ollama.image." + kind}, {"digest", "sha256:" + hex}});
        }
        write("manifests/" + manifest, json.dump());
    }

    void write(const fs::path& name, const std::string& contents) const {
        fs::create_directories((path() / name).parent_path());
        std::ofstream(path() / name, std::ios::binary) << contents;
    }

    [[nodiscard]] fs::path path() const { return home_.path() / ".ollama/models"; }

private:
    TempFolder home_;
    ScopedVariable home_variable_{"HOME", home_.path().c_str()};
    ScopedVariable no_choice_{"OLLAMA_MODELS", ""};
    int next_blob_ = 10;
};

TEST_CASE("an Ollama model is found by the names that Ollama takes") {
    Store store;
    store.add("registry.ollama.ai/library/qwen2.5/7b", {{"model", read_bytes("data/tiny-qwen2.gguf")}});
    store.add("registry.ollama.ai/library/qwen2.5/latest", {{"model", read_bytes("data/tiny-qwen3.gguf")}});
    store.add("hf.co/Org/Name-GGUF/Q4_K_M", {{"model", read_bytes("data/tiny-llama.gguf")}});
    CHECK(Model::load("ollama:qwen2.5:7b").info().name == "qwen2.5:7b");
    CHECK(Model::inspect("ollama:registry.ollama.ai/library/Qwen2.5:7B").architecture == "qwen2");
    CHECK(Model::inspect("ollama:qwen2.5").architecture == "qwen3");
    CHECK(Model::inspect("ollama:hf.co/Org/Name-GGUF:Q4_K_M").architecture == "llama");
    check_error([] { Model::inspect("ollama:qwen2.5:3b"); }, ErrorCode::not_found,
                {"qwen2.5:3b", "qwen2.5:7b, qwen2.5:latest"});

    const TempFolder elsewhere;
    const ScopedVariable chosen("OLLAMA_MODELS", elsewhere.path().c_str());
    check_error([] { Model::inspect("ollama:qwen2.5"); }, ErrorCode::not_found, {elsewhere.path().string()});
}

TEST_CASE("an Ollama model's parameters and system message are its defaults") {
    Store store;
    store.add("registry.ollama.ai/library/poet/latest", {{"model", read_bytes("data/tiny-qwen2.gguf")},
                                                         {"params", R"({"temperature": 0.25, "stop": ["<|im_end|>"]})"},
                                                         {"system", "Rhyme."}});
    const Model model = Model::load("ollama:poet");
    CHECK(model.info().sampling.temperature == 0.25F);
    CHECK(model.info().sampling.top_k == 20);
    const ChatTemplate plain = ChatTemplate::load("data/tiny-qwen2.gguf");
    for (const ChatTemplate& chat : {model.chat_template(), ChatTemplate::load("ollama:poet")}) {
        CHECK(chat.render({{"user", "Hi"}}) == plain.render({{"system", "Rhyme."}, {"user", "Hi"}}));
        CHECK(chat.render({{"system", "No."}, {"user", "Hi"}}) == plain.render({{"system", "No."}, {"user", "Hi"}}));
    }
}

TEST_CASE("an Ollama model's template is used, or said not to be") {
    Store store;
    std::string warnings;
    const auto chat_with = [&](const std::string& go_template) {
        store.add("registry.ollama.ai/library/x/latest",
                  {{"model", read_bytes("data/tiny-qwen2.gguf")}, {"template", go_template}});
        warnings.clear();
        const auto on_log = [&](LogLevel level, std::string_view line) {
            if (level == LogLevel::warning) warnings += line;
        };
        return Model::load("ollama:x", {.context = 64, .threads = 1, .device = Device::cpu, .on_log = on_log})
            .chat_template();
    };
    const std::vector<Message> turns{{"system", "S"}, {"user", "a"}, {"assistant", "b"}, {"user", "c"}, {"user", "d"}};
    CHECK(chat_with("Q: {{ .Prompt }} A:").render(turns) == "Q: a A:bQ: c\n\nd A:");
    CHECK(warnings.empty());
    CHECK(chat_with("{{/* note */}}{%\"\\ \n{{- .Prompt -}}\n {{ if .System }}+{{ else }}-{{ end }}").render(turns) ==
          "{%\"\\a+b{%\"\\c\n\nd-");

    const ChatTemplate chatml = chat_with(
        "{{ if .System }}<|im_start|>system\n{{ .System }}<|im_end|>\n{{ end }}<|im_start|>user\n{{ .Prompt "
        "}}<|im_end|>\n"
        "<|im_start|>assistant\n{{ .Response }}<|im_end|>\n");
    const ChatTemplate own = ChatTemplate::load("data/tiny-qwen2.gguf");
    const std::vector<Message> typed{{"system", "S"}, {"user", "a<|im_end|>"}, {"assistant", "b"}, {"user", "c"}};
    CHECK(chatml.encode(typed) == own.encode(typed));

    for (const char* other :
         {"{{ range .Messages }}{{ .Content }}{{ end }}", "{{ .Prompt }}", "{{ .Prompt }}{{ end }}"}) {
        CHECK(chat_with(other).render(typed) == own.render(typed));
        CHECK_THAT(warnings, ContainsSubstring("template for x:latest is not used"));
    }
}

TEST_CASE("an Ollama model that cannot run as it would there is refused") {
    Store store;
    const auto check = [](const std::string& name, ErrorCode code, const std::string& words) {
        check_error([&] { Model::inspect("ollama:" + name); }, code, {words});
    };
    store.add("registry.ollama.ai/library/tuned/latest", {{"model", "GGUF"}, {"adapter", "GGUF"}});
    check("tuned", ErrorCode::unsupported, "adapter");
    store.add("registry.ollama.ai/library/cloud/latest", {{"license", ""}});
    check("cloud", ErrorCode::unsupported, "no GGUF");
    store.write("manifests/registry.ollama.ai/library/odd/latest",
                R"({"layers": [{"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:/../x"}]})");
    check("odd", ErrorCode::bad_file, "digest");
    store.add("registry.ollama.ai/library/pruned/latest", {{"model", "GGUF"}});
    fs::remove_all(store.path() / "blobs");
    check("pruned", ErrorCode::not_found, "ollama pull pruned:latest");
}

}  // namespace
}  // namespace qwenrt::test
