// The models in tests/data, and the logits that transformers computes for them. Tests run in the tests folder.
#pragma once

#include <array>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <limits>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "qwenrt/common.h"

namespace qwenrt::test {

inline constexpr std::array tiny_models{
    "data/tiny-qwen2",          "data/tiny-qwen2.gguf", "data/tiny-llama",         "data/tiny-llama.gguf",
    "data/tiny-mixed.gguf",     "data/tiny-qwen3",      "data/tiny-qwen3.gguf",    "data/tiny-hunyuan",
    "data/tiny-hunyuan.gguf",   "data/tiny-qwen2moe",   "data/tiny-qwen2moe.gguf", "data/tiny-qwen3moe",
    "data/tiny-qwen3moe.gguf",  "data/tiny-qwen35",     "data/tiny-qwen35.gguf",   "data/tiny-qwen35moe",
    "data/tiny-qwen35moe.gguf", "data/tiny-qwen3next",  "data/tiny-qwen3next.gguf"};

struct ExpectedLogits {
    std::vector<Token> tokens;
    std::vector<float> logits;  // [tokens, vocabulary rows]

    [[nodiscard]] std::span<const float> row(int position) const {
        const std::size_t width = logits.size() / tokens.size();
        return std::span(logits).subspan(position * width, width);
    }
};

inline std::vector<float> read_npy(const std::filesystem::path& path) {
    std::ifstream array(path, std::ios::binary);
    if (!array) throw std::runtime_error("cannot read " + path.string());
    array.ignore(std::numeric_limits<std::streamsize>::max(), '\n');  // the header is one line
    const std::string bytes(std::istreambuf_iterator<char>(array), {});
    std::vector<float> values(bytes.size() / sizeof(float));
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
}

// `model` is one in tests/data.
inline ExpectedLogits expected_logits(std::filesystem::path model) {
    std::ifstream ids(model.replace_extension().string() + ".ids.json");
    ExpectedLogits expected{.logits = read_npy(model.string() + ".logits.npy")};
    char separator = 0;
    for (Token token = 0; ids >> separator >> token;) expected.tokens.push_back(token);
    return expected;
}

// |actual - expected| / |expected| in the Euclidean norm; NaN if either holds one.
inline double relative_error(std::span<const float> actual, std::span<const float> expected) {
    if (actual.size() != expected.size()) throw std::runtime_error("the logits differ in number");
    double error = 0;
    double norm = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
        error += std::pow(actual[i] - expected[i], 2);
        norm += std::pow(expected[i], 2);
    }
    return std::sqrt(error / norm);
}

}  // namespace qwenrt::test
