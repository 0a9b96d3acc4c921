// The sizes of an executor's matrices, on every backend.
#pragma once

#include <array>
#include <cstddef>

#include "core/backend/backend.h"

namespace qwenrt {

inline constexpr std::array all_buffers{Buffer::residual, Buffer::qkv, Buffer::heads, Buffer::intermediate,
                                        Buffer::logits};

inline int buffer_width(const DeviceShape& shape, Buffer buffer) {
    const std::array widths{shape.width, shape.qkv_width(), shape.query_width(), shape.feed_forward,
                            shape.vocabulary_rows};
    return widths[static_cast<std::size_t>(buffer)];
}

inline std::size_t buffer_bytes(const DeviceShape& shape, Buffer buffer) {
    const int rows = buffer == Buffer::logits ? shape.max_outputs : shape.max_rows;
    return sizeof(float) * rows * buffer_width(shape, buffer);
}

}  // namespace qwenrt
