#include "core/model/loading/readout_loader.h"

#include "core/base/fail.h"
#include "core/tensor/quant_blocks.h"
#include "tokenizer/tokenizer_impl.h"

namespace qwenrt {
namespace {

void read_float_row(const MatrixSource& matrix, int row, std::span<float> values) {
    const MatrixSource source = as_float32(matrix);
    std::vector<std::byte> stored(source.shape.row_bytes());
    source.read_rows(row, 1, stored.data());
    decode_values(source.shape.type, stored.data(), values);
}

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
        read_float_row(weights.classifier.value_or(weights.stored_head), rows[index],
                       std::span(labels).subspan(index * columns, columns));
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
