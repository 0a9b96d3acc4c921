// The options for embedding and reranking, which Engine and AsyncEngine do.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

namespace qwenrt {

struct EmbedOptions {
    /// Keep only so many leading values of each vector, which then gets length 1. 0 is all: the model's width.
    int dimensions = 0;
    /// Makes each text a query for this task, such as "Given a question, retrieve passages that answer it".
    /// The documents that are searched take none.
    std::optional<std::string> instruction = {};
    /// As in GenerateOptions. Only texts with an instruction use the cache.
    std::optional<std::string> cache_salt = {};
    bool cache_prompt = true;
    /// Takes each vector, in the order of the texts. The result then holds none.
    std::function<void(int index, std::span<const float> vector)> on_vector = {};
};

struct RerankOptions {
    /// What makes a document relevant. The default is Qwen's, for a web search.
    std::optional<std::string> instruction = {};
    /// As in GenerateOptions. Without the cache, the query is computed again for each document.
    std::optional<std::string> cache_salt = {};
    bool cache_prompt = true;
    /// Sees each score, in the order of the documents.
    std::function<void(int index, float score)> on_score = {};
};

}  // namespace qwenrt
