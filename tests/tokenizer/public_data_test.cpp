// QWENRT_TEST_DATA holds qwen-tokenizer/ (Qwen's vocab.json, merges.txt and tokenizer_config.json) and
// tokenizer-cases/ (llama.cpp's ggml-vocab-llama-spm.gguf, and the .inp and .out files for that and for qwen2).
#include <cstdlib>
#include <sstream>

#include "core/formats/text_file.h"
#include "support/catch.h"
#include "tokenizer/text_model.h"

namespace qwenrt::test {
namespace {

std::filesystem::path public_data() {
    const char* variable = std::getenv("QWENRT_TEST_DATA");
    if (variable == nullptr) std::exit(77);
    return variable;
}

void check_published_ids(const Tokenizer& tokenizer, const std::string& name) {
    const std::string stem = public_data() / "tokenizer-cases" / ("ggml-vocab-" + name + ".gguf");
    const std::string separator = "\n__ggml_vocab_test__\n";
    std::string inputs = read_text_file(stem + ".inp");
    std::istringstream outputs(read_text_file(stem + ".out"));
    for (std::string expected; std::getline(outputs, expected);) {
        const std::string text = inputs.substr(0, inputs.find(separator));
        inputs.erase(0, text.size() + separator.size());
        std::string ids;
        for (const Token token : tokenizer.encode(text)) ids += " " + std::to_string(token);
        CHECK(ids == expected);
    }
    CHECK(inputs.empty());
}

TEST_CASE("Qwen's own vocabulary gives the published ids", "[.][public-data]") {
    const Tokenizer tokenizer = load_text_model(public_data() / "qwen-tokenizer").tokenizer;
    CHECK(tokenizer.decode(tokenizer.end_tokens()) == "<|endoftext|><|im_end|><|fim_pad|><|repo_name|><|file_sep|>");
    check_published_ids(tokenizer, "qwen2");
}

TEST_CASE("Llama 2's own vocabulary gives the published ids", "[.][public-data]") {
    check_published_ids(Tokenizer::load(public_data() / "tokenizer-cases/ggml-vocab-llama-spm.gguf"), "llama-spm");
}

}  // namespace
}  // namespace qwenrt::test
