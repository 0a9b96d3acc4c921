// A model's files, through to a first token.
#include <fmt/core.h>

#include "fuzz/harness.h"
#include "fuzz/targets.h"
#include "qwenrt/engine.h"

namespace qwenrt::fuzz {
namespace {

void run_model(const std::filesystem::path& path, const std::vector<LoraAdapter>& lora = {}) {
    const Model model =
        Model::load(path, {.context = 64, .batch = 4, .threads = 1, .device = Device::cpu, .lora = lora});
    expect_utf8(model.info().name);
    Engine engine(model, {.parallel = 1});
    if (model.info().purpose == Purpose::embedding) engine.embed({"ab a", "b"}, {.dimensions = 1});
    if (model.info().purpose == Purpose::reranking) engine.rerank("a", {"b"});
    const Result result = engine.generate(model.tokenizer().encode("ab a", {.add_bos = true}),
                                          {.sampling = {.seed = 1}, .max_tokens = 1, .ignore_eos = true});
    for (const Token token : result.tokens) expect(token < model.tokenizer().size(), "padding is never sampled");
    expect_utf8(result.text);
    Model::plan(path, {.threads = 1, .device = Device::cpu});  // with the context that the file declares
}

}  // namespace

void gguf(std::string_view input) {
    static const std::string data = filler(160 << 10);
    static const test::TempFolder folder;
    run_model(folder.write("model.gguf", std::string(input) + data));
}

void safetensors(std::string_view input) {
    const test::TempFolder folder;
    write_bundle(input, folder);
    run_model(folder.path());
}

void adapter(std::string_view input) {
    const std::string_view model = take_until(input, "\n");
    const test::TempFolder folder;
    if (input.starts_with("GGUF")) {
        folder.write("adapter.gguf", std::string(input) + filler(16 << 10));
    } else {
        write_bundle(input, folder);
    }
    const bool is_known = model == "qwen35" || model == "qwen3moe" || model == "qwen3next" || model == "qwen2";
    run_model(fmt::format("data/tiny-{}.gguf", is_known ? model : "llama"), {{folder.path()}});
}

}  // namespace qwenrt::fuzz
