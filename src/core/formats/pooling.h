// How a model's files say that it turns a text into a vector or a score.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/formats/checkpoint.h"
#include "qwenrt/model.h"

namespace qwenrt {

// The files by which sentence-transformers makes a folder an embedding model or a reranker.
inline constexpr std::string_view modules_file = "modules.json";
inline constexpr std::string_view pooling_file = "1_Pooling/config.json";
inline constexpr std::string_view logit_score_file = "1_LogitScore/config.json";

// Qwen3-Reranker's prompt, around the instruction, the query and the document.
inline constexpr std::string_view rerank_opening =
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the Instruct "
    "provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n";
inline constexpr std::string_view rerank_closing = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";
inline constexpr std::string_view rerank_template_key = "tokenizer.chat_template.rerank";

// What comes between the opening and the space before the document.
std::string rerank_question(const std::optional<std::string>& instruction, std::string_view query);

// GGUF's numbers, but for the last.
enum class PoolingType : std::uint8_t { none, mean, first, last, rank, other };

struct Pooling {
    PoolingType type = PoolingType::none;
    std::string objection = {};                       // why qwenrt cannot pool as the files ask; empty if it can
    std::optional<std::array<Token, 2>> labels = {};  // a reranker's "yes" and "no", where its files give them

    [[nodiscard]] Purpose purpose() const {
        if (type == PoolingType::none) return Purpose::generation;
        return type == PoolingType::rank ? Purpose::reranking : Purpose::embedding;
    }
};

// Early copies of Qwen's two models have no such mark, and are known by their names.
Pooling read_gguf_pooling(const Settings& metadata);
Pooling read_folder_pooling(const std::filesystem::path& folder);

// A reranker's own head: rows for "yes" and "no" in GGUF, and their difference in a folder.
constexpr std::string_view classifier_name(Format format) {
    return format == Format::gguf ? "cls.output.weight" : "score.weight";
}

}  // namespace qwenrt
