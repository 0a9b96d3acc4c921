#include "core/model/loading/readout_loader.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/tensor/float_rows.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt {
namespace {

std::vector<int> label_rows(const Config& config, const Weights& weights, const Tokenizer& tokenizer) {
    if (weights.classifier) return weights.classifier->shape.rows == 1 ? std::vector{0} : std::vector{0, 1};
    const auto& given = config.pooling.labels;
    const std::optional<Token> yes = given ? given->front() : tokenizer.find("yes");
    const std::optional<Token> no = given ? given->back() : tokenizer.find("no");
    if (!config.has_head || !yes || !no || std::max(*yes, *no) >= config.shape.vocabulary_rows) return {};
    return {*yes, *no};
}

// A lone row is the difference of the two, so the second stays zero.
std::vector<float> read_labels(const Config& config, const Weights& weights, const Tokenizer& tokenizer) {
    const std::vector<int> rows = label_rows(config, weights, tokenizer);
    const std::size_t columns = config.shape.width;
    std::vector<float> labels(rows.empty() ? 0 : 2 * columns);
    for (std::size_t index = 0; index < rows.size(); ++index) {
        const MatrixSource matrix = as_float32(weights.classifier.value_or(weights.stored_head));
        std::ranges::copy(read_floats(matrix, rows[index], 1), &labels[index * columns]);
    }
    return labels;
}

// Qwen3-Embedding was trained with one, but its early files do not ask for it.
std::optional<Token> embedding_end_token(const Config& config, const Tokenizer& tokenizer) {
    if (const std::optional<Token> own = tokenizer.impl().added_eos) return own;
    const bool is_qwens = config.pooling.type == PoolingType::last && config.architecture->name == "qwen3";
    return is_qwens ? tokenizer.find("<|endoftext|>") : std::nullopt;
}

}  // namespace

Readout load_readout(const Config& config, const Weights& weights, const Tokenizer& tokenizer) {
    return {.norm = read_vector(weights.blocks.back().linears().front()->norm->source),
            .norm_epsilon = config.norm_epsilon,
            .labels = read_labels(config, weights, tokenizer),
            .end_token = embedding_end_token(config, tokenizer),
            .objection = config.pooling.objection,
            .has_head = config.has_head};
}

}  // namespace qwenrt
