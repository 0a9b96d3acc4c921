#include "core/model/weights/hybrid_tensors.h"

#include <fmt/format.h>

#include <cmath>
#include <cstring>

#include "core/model/weights/reordering.h"

namespace qwenrt {
namespace {

MatrixSource mapped(const MatrixSource& vector, float (*map)(float)) {
    MatrixSource result = as_float32(vector);
    result.read_rows = [read_rows = result.read_rows, map](int first_row, int count, std::byte* out) {
        std::vector<float> values(count);
        read_rows(first_row, count, reinterpret_cast<std::byte*>(values.data()));
        for (float& value : values) value = map(value);
        std::memcpy(out, values.data(), sizeof(float) * count);
    };
    return result;
}

// The first `kept` places stay. The value heads, of `size` each, follow: the first of each key head, the second of
// each... If the model does not tile them, it is the way back.
Order retiled(const DeltaNetShape& shape, int kept, int size) {
    const int across = shape.tiles_key_heads ? shape.key_heads : shape.group(), down = shape.value_heads / across;
    Order order;
    order.add(0, kept);
    for (int head = 0; head < shape.value_heads; ++head)
        order.add(kept + (head % across * down + head / across) * size, size);
    return order;
}

}  // namespace

MatrixSource part_of_qkvz(Role role, const MatrixSource& qkvz, const DeltaNetShape& shape) {
    // Each key head has its query, its key, its values and their z.
    const int key = shape.head_size, values = shape.group() * key;
    Order order;
    const auto add_of_each_head = [&](int first, int count) {
        for (int head = 0; head < shape.key_heads; ++head) order.add(head * 2 * (key + values) + first, count);
    };
    if (role == Role::delta_z) {
        add_of_each_head(2 * key + values, values);
    } else {
        add_of_each_head(0, key);
        add_of_each_head(key, key);
        add_of_each_head(2 * key, values);
    }
    MatrixSource part = with_rows(qkvz, std::move(order));
    part.name += role == Role::delta_z ? " (z)" : " (qkv)";
    return part;
}

MatrixSource with_model_heads(Role role, const MatrixSource& source, const DeltaNetShape& shape, bool is_tiled) {
    if (is_tiled == shape.tiles_key_heads) return source;
    switch (role) {
        case Role::delta_qkv:
        case Role::convolution:
            return with_rows(source, retiled(shape, 2 * shape.key_width(), shape.head_size));
        case Role::delta_z:
            return with_rows(source, retiled(shape, 0, shape.head_size));
        case Role::delta_a:
        case Role::delta_b:
        case Role::decay_rate:
        case Role::decay_bias:
            return with_rows(source, retiled(shape, 0, 1));
        case Role::delta_output:
            return with_columns(shape.head_size % traits(source.shape.type).block == 0 ? source : as_float32(source),
                                retiled(shape, 0, shape.head_size));
        default:
            return source;
    }
}

MatrixSource in_gguf_form(Role role, const MatrixSource& source, const DeltaNetShape& shape) {
    MatrixSource moved = with_model_heads(role, source, shape, /*is_tiled=*/false);
    switch (role) {
        case Role::attention_norm:
        case Role::query_norm:
        case Role::key_norm:
        case Role::hybrid_feed_forward_norm:
        case Role::final_norm:
        case Role::mtp_embedding_norm:
        case Role::mtp_hidden_norm:
        case Role::mtp_final_norm:
            return mapped(moved, [](float weight) { return weight + 1; });
        case Role::decay_rate:
            return mapped(moved, [](float logarithm) { return -std::exp(logarithm); });
        default:
            return moved;
    }
}

bool is_beside_the_model(const std::string& name, const Config& config) {
    for (int index = 0; index < config.mtp_layers; ++index) {
        if (name.starts_with(fmt::format("blk.{}.", config.shape.mixers() + index))) return true;
    }
    return name.starts_with("mtp.") || name.starts_with("model.visual.") || name.starts_with("visual.");
}

}  // namespace qwenrt
