// The sizes of an executor's matrices, on every backend.
#pragma once

#include <array>
#include <cstddef>

#include "core/backend/backend.h"

namespace qwenrt {

inline constexpr std::array all_buffers{Buffer::residual, Buffer::qkv, Buffer::heads, Buffer::intermediate,
                                        Buffer::logits};

// The width of each buffer's rows: at first the widest that the device's blocks need, then what was last written.
class BufferWidths {
public:
    explicit BufferWidths(const DeviceShape& shape)
        : widths_{shape.width, shape.layers > 0 ? shape.qkv_width() : 0, shape.layers > 0 ? shape.query_width() : 0,
                  shape.feed_forward, shape.vocabulary_rows} {}

    int operator[](Buffer buffer) const { return widths_[static_cast<std::size_t>(buffer)]; }
    void follow(const LinearOp& op) { widths_[static_cast<std::size_t>(op.out)] = op.weights->outputs; }

private:
    std::array<int, all_buffers.size()> widths_;
};

inline std::size_t buffer_bytes(const DeviceShape& shape, Buffer buffer) {
    const int rows = buffer == Buffer::logits ? shape.max_outputs : shape.max_rows;
    return sizeof(float) * rows * BufferWidths(shape)[buffer];
}

}  // namespace qwenrt
