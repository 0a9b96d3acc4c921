// The sizes of an executor's matrices, on every backend.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "core/backend/backend.h"

namespace qwenrt {

inline constexpr std::array all_buffers{Buffer::residual,     Buffer::qkv,     Buffer::heads,
                                        Buffer::intermediate, Buffer::routing, Buffer::logits};

// In layers of its own, or in those that it borrows.
inline bool runs_attention(const DeviceShape& shape) { return shape.layers > 0 || shape.borrowed_bytes > 0; }
inline bool runs_delta_net(const DeviceShape& shape) {
    return shape.delta_net.layers > 0 || (shape.borrowed_bytes > 0 && shape.delta_net.value_heads > 0);
}

// Buffer::routing holds these one after another, each for all of the step's rows, so that it crosses in one copy.
struct RouterResults {
    // From `first_row` on.
    RouterResults(const DeviceShape& shape, int rows, float* buffer, int first_row = 0) {
        const auto take = [&](std::size_t columns) {
            return std::exchange(buffer, buffer + rows * columns) + first_row * columns;
        };
        shared_outputs = take(shape.experts.has_shared() ? shape.width : 0);
        scores = take(shape.experts.count);
        shared_scores = take(shape.experts.has_shared() ? 1 : 0);
    }

    static int width(const DeviceShape& shape) {
        return shape.experts.count + (shape.experts.has_shared() ? shape.width + 1 : 0);
    }

    float* shared_outputs;  // [rows, width], with a shared expert
    float* scores;          // [rows, experts]
    float* shared_scores;   // [rows], with a shared expert
};

// The width of each buffer's rows: at first the widest that the device's blocks need, then what was last written.
class BufferWidths {
public:
    explicit BufferWidths(const DeviceShape& shape)
        : attention_heads_(runs_attention(shape) ? shape.query_width() : 0),
          delta_net_heads_(runs_delta_net(shape) ? shape.delta_net.value_width() : 0),
          widths_{shape.width,
                  std::max(runs_attention(shape) ? shape.qkv_width() : 0,
                           runs_delta_net(shape) ? shape.delta_net.input_width() : 0),
                  std::max(attention_heads_, delta_net_heads_),
                  shape.feed_forward,
                  RouterResults::width(shape),
                  shape.vocabulary_rows} {}

    int operator[](Buffer buffer) const { return widths_[static_cast<std::size_t>(buffer)]; }
    void follow(const Op& op) {
        if (const auto* linear = std::get_if<LinearOp>(&op)) set(linear->out, linear->weights->outputs);
        if (std::holds_alternative<AttentionOp>(op)) set(Buffer::heads, attention_heads_);
        if (std::holds_alternative<DeltaNetOp>(op)) set(Buffer::heads, delta_net_heads_);
    }

private:
    void set(Buffer buffer, int width) { widths_[static_cast<std::size_t>(buffer)] = width; }

    int attention_heads_;
    int delta_net_heads_;
    std::array<int, all_buffers.size()> widths_;
};

inline std::size_t buffer_bytes(const DeviceShape& shape, Buffer buffer) {
    const int rows = buffer == Buffer::logits ? shape.max_outputs : shape.max_rows;
    return sizeof(float) * rows * BufferWidths(shape)[buffer];
}

}  // namespace qwenrt
