#include "core/quantize/gguf_tensors.h"

#include <cstring>

#include "core/base/fail.h"
#include "core/model/loading/readout_loader.h"
#include "core/model/loading/text_loader.h"
#include "core/model/weights/reordering.h"
#include "core/model/weights/tensor_table.h"

namespace qwenrt {
namespace {

// Within each head, rows i and i + head_size / 2 become rows 2i and 2i + 1.
MatrixSource paired(const MatrixSource& source, int head_size) {
    const auto read_rows = [source, head_size](int first_row, int count, std::byte* out) {
        const std::size_t row_bytes = source.shape.row_bytes();
        std::vector<std::byte> rows(count * row_bytes);
        source.read_rows(first_row, count, rows.data());
        for (int row = 0; row < count; ++row) {
            const int from = row - row % head_size + row % head_size / 2 + row % 2 * (head_size / 2);
            std::memcpy(out + row * row_bytes, &rows[from * row_bytes], row_bytes);
        }
    };
    return {source.name, source.shape, read_rows};
}

MatrixSource as_stored(std::string name, Role role, MatrixSource source, const Config& config) {
    if (source.shape.columns == 1) source = float32_matrix(read_vector(source));
    if (config.architecture->gguf_pairs_rows && (role == Role::query || role == Role::key)) {
        source = paired(source, config.shape.head_size);
    }
    source.name = std::move(name);
    return source;
}

}  // namespace

std::vector<MatrixSource> gguf_tensors(const Config& config, const Weights& weights) {
    std::vector<MatrixSource> tensors;
    const auto add = [&](const Weight& weight, int layer) {
        const auto& [role, source, bias] = weight;
        tensors.push_back(as_stored(weight_name(Format::gguf, role, layer), role, source, config));
        if (bias) tensors.push_back(as_stored(bias_name(Format::gguf, role, layer), role, *bias, config));
    };
    const std::optional<MatrixSource> divisors =
        config.rope.scaling == Stretch::llama3 ? float32_matrix(llama3_divisors(config.rope, config.shape.head_size))
                                               : weights.rope_divisors;
    if (divisors) add({Role::rope_divisors, *divisors}, 0);
    const bool has_head = !config.tied_head || config.architecture->gguf_repeats_head;
    for (const BlockSpec& block : weights.blocks) {
        for (const Weight* weight : block.weights()) {
            if (has_head || weight->role != Role::head) add(*weight, block.layer);
        }
    }
    return tensors;
}

MatrixSource gguf_classifier(const Checkpoint& checkpoint, const Config& config, const Weights& weights) {
    Checkpoint spare = checkpoint;  // the tokenizer takes its vocabulary away
    std::vector<float> labels = load_readout(config, weights, take_text_model(spare).tokenizer).labels;
    if (labels.empty()) {
        fail(ErrorCode::bad_file, R"({} is a reranker, but has no logits for "yes" and "no")", checkpoint.name());
    }
    MatrixSource classifier = float32_matrix(std::move(labels), config.shape.width);
    classifier.name = classifier_name(Format::gguf);
    return classifier;
}

}  // namespace qwenrt
