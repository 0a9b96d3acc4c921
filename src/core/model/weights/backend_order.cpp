#include "core/model/weights/backend_order.h"

#include "core/base/numbers.h"
#include "core/model/weights/reordering.h"

namespace qwenrt {
namespace {

bool turns_whole_heads(const Config& config) { return config.rotary_size == config.shape.head_size; }

// Each half of the head gets half of the turned dimensions, and then half of the others.
void add_head(Order& order, int first, const Config& config) {
    const int turned = config.rotary_size / 2, still = config.shape.head_size / 2 - turned;
    for (const int half : {0, 1}) {
        order.add(first + half * turned, turned);
        order.add(first + config.rotary_size + half * still, still);
    }
}

// In files, each head's query is followed by its gate.
MatrixSource gates_and_queries(const MatrixSource& source, const Config& config) {
    const int size = config.shape.head_size;
    Order order;
    for (int head = 0; head < config.shape.heads; ++head) order.add((2 * head + 1) * size, size);
    for (int head = 0; head < config.shape.heads; ++head) add_head(order, 2 * head * size, config);
    return with_rows(source, std::move(order));
}

MatrixSource ordered_keys(const MatrixSource& source, const Config& config) {
    Order order;
    for (int head = 0; head < config.shape.kv_heads; ++head) add_head(order, head * config.shape.head_size, config);
    return with_rows(source, std::move(order));
}

// In Qwen3-Next's tensor, each key head has its value heads' b and then their a.
MatrixSource a_before_b(const MatrixSource& ba, const DeltaNetShape& shape) {
    Order order;
    for (const int half : {1, 0}) {
        for (int head = 0; head < shape.key_heads; ++head) order.add((2 * head + half) * shape.group(), shape.group());
    }
    return with_rows(ba, std::move(order));
}

}  // namespace

std::vector<MatrixSource> backend_parts(const LinearSpec& linear, const Config& config) {
    std::vector<MatrixSource> parts;
    for (const Weight& part : linear.parts) parts.push_back(part.source);
    const Role last = linear.parts.back().role;
    const DeltaNetShape& delta_net = config.shape.delta_net;
    const int a_and_b = round_up(2 * delta_net.value_heads, 32);
    if (last == Role::value && config.shape.gates_attention)
        return {gates_and_queries(parts[0], config), ordered_keys(parts[1], config), parts[2]};
    if (last == Role::delta_ba) return {parts[0], parts[1], joined({a_before_b(parts[2], delta_net)}, a_and_b)};
    if (last != Role::delta_b) return parts;
    if (parts[2].shape.type != parts[3].shape.type) {
        // Floats have no column order, and all parts must have the same.
        for (MatrixSource& part : std::span(parts).subspan(parts[0].column_order.empty() ? 2 : 0))
            part = as_float32(part);
    }
    return {parts[0], parts[1], joined({parts[2], parts[3]}, a_and_b)};
}

std::vector<float> backend_head_norm(const std::vector<float>& norm, const Config& config) {
    if (turns_whole_heads(config)) return norm;
    Order order;
    add_head(order, 0, config);
    std::vector<float> weights;
    weights.reserve(norm.size());
    for (const int place : order.places)
        weights.push_back(norm[place] * static_cast<float>(place < config.rotary_size ? config.rope.magnitude : 1));
    return weights;
}

Rope backend_rope(const Config& config, std::span<const float> divisors) {
    Rope rope = make_rope(config.rope, config.rotary_size, divisors);
    rope.frequencies.resize(config.shape.head_size / 2);
    if (!turns_whole_heads(config)) rope.magnitude = 1;
    return rope;
}

}  // namespace qwenrt
