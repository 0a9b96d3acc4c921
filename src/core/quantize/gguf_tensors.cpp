#include "core/quantize/gguf_tensors.h"

#include <cstring>

#include "core/model/tensor_table.h"

namespace qwenrt {
namespace {

MatrixSource float32_vector(std::vector<float> values) {
    const MatrixShape shape{TensorType::f32, static_cast<int>(values.size()), 1};
    return {"", shape, [values = std::move(values)](int first_row, int count, std::byte* out) {
                std::memcpy(out, &values[first_row], count * sizeof(float));
            }};
}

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

struct List {
    const Config& config;
    std::vector<MatrixSource> tensors = {};

    void add(std::string name, Role role, MatrixSource source) {
        if (source.shape.columns == 1) source = float32_vector(read_vector(source));
        if (config.architecture->gguf_pairs_rows && (role == Role::query || role == Role::key)) {
            source = paired(source, config.shape.head_size);
        }
        source.name = std::move(name);
        tensors.push_back(std::move(source));
    }

    void add(Role role, const std::optional<MatrixSource>& weight, int layer = 0) {
        if (weight) add(weight_name(Format::gguf, role, layer), role, *weight);
    }

    void add(const std::vector<Role>& roles, const LinearTensors& linear, int layer) {
        for (std::size_t part = 0; part < roles.size(); ++part) {
            const Role role = roles[part];
            add(role, linear.parts[part], layer);
            if (!linear.biases.empty()) add(bias_name(Format::gguf, role, layer), role, linear.biases[part]);
        }
    }
};

}  // namespace

std::vector<MatrixSource> gguf_tensors(const Config& config, const Weights& weights) {
    List list{config};
    list.add(Role::rope_divisors, config.rope.scaling == Stretch::llama3
                                      ? float32_vector(llama3_divisors(config.rope, config.shape.head_size))
                                      : weights.rope_divisors);
    list.add(Role::embedding, weights.embedding.parts.front());
    for (int index = 0; index < config.shape.layers; ++index) {
        const LayerTensors& layer = weights.layers[index];
        list.add(Role::attention_norm, layer.qkv.norm, index);
        list.add(std::vector{Role::query, Role::key, Role::value}, layer.qkv, index);
        list.add(Role::query_norm, layer.query_norm, index);
        list.add(Role::key_norm, layer.key_norm, index);
        list.add(std::vector{Role::output}, layer.output, index);
        list.add(Role::feed_forward_norm, layer.gate_up.norm, index);
        list.add(std::vector{Role::gate, Role::up}, layer.gate_up, index);
        list.add(std::vector{Role::down}, layer.down, index);
    }
    list.add(Role::final_norm, weights.head.norm);
    if (!config.tied_head) list.add(Role::head, weights.head.parts.front());
    return std::move(list.tensors);
}

}  // namespace qwenrt
