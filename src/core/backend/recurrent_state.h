// What a Gated DeltaNet layer remembers of a sequence, on every backend.
//
// The matrices S cannot be taken back to an earlier position. So S lags a few tokens behind, and the layer's inputs for
// those tokens are kept. The next step runs them again, and may go on from any of them: after the draft tokens that
// were right, or before the "<think>" that a template drops.
#pragma once

#include <cstddef>
#include <cstdint>

namespace qwenrt {

inline constexpr int convolution_taps = 4;
inline constexpr int max_delta_head_size = 128;
inline constexpr int max_lag = 7;  // tokens
inline constexpr int history_rows = convolution_taps - 1 + max_lag;
inline constexpr int state_strip = 32;  // columns of S that are stored together

using StateSlot = std::int32_t;

// A segment's state, which its step changes in place. With `end` the position after the segment's rows:
//   from <= first_position <= from + max_lag,  from <= to,  and  to <= end <= to + max_lag.
struct StateUse {
    StateSlot slot = 0;
    int from = 0;  // tokens that S has taken in before the step. At 0, S is zero, whatever the slot holds.
    int to = 0;    // and after it
};

struct DeltaNetShape {
    int layers = 0;
    int key_heads = 0;
    int value_heads = 0;  // a multiple of key_heads
    int head_size = 0;    // of keys and values: 32, 64 or 128
    // Whether value head h reads key head h % key_heads, as in Qwen3.5's GGUF files, and not h / group().
    bool tiles_key_heads = false;

    [[nodiscard]] constexpr int group() const { return value_heads / key_heads; }
    [[nodiscard]] constexpr int key_head_of(int value_head) const {
        return tiles_key_heads ? value_head % key_heads : value_head / group();
    }
    [[nodiscard]] constexpr int key_width() const { return key_heads * head_size; }
    [[nodiscard]] constexpr int value_width() const { return value_heads * head_size; }

    // An input row is [z, queries, keys, values, a, b, padding]. The convolution's channels are the middle three.
    [[nodiscard]] constexpr int channels() const { return 2 * key_width() + value_width(); }
    [[nodiscard]] constexpr int history_width() const { return channels() + (2 * value_heads + 31) / 32 * 32; }
    [[nodiscard]] constexpr int input_width() const { return value_width() + history_width(); }

    // One layer of one slot is float32: first S, as [value head][value / state_strip][key][value % state_strip]. Then
    // the latest input rows without their z, position p in row p % history_rows.
    [[nodiscard]] constexpr std::size_t history_offset() const { return std::size_t{1} * value_width() * head_size; }
    [[nodiscard]] constexpr std::size_t layer_floats() const {
        return history_offset() + std::size_t{history_rows} * history_width();
    }
    [[nodiscard]] constexpr std::size_t slot_bytes() const { return sizeof(float) * layers * layer_floats(); }
};

// [slot][layer], as the CPU holds them. A GPU may borrow them.
struct HostStates {
    float* slots = nullptr;
    int layers = 0;

    [[nodiscard]] float* at(StateSlot slot, int layer, const DeltaNetShape& shape) const {
        return slots + (static_cast<std::size_t>(slot) * layers + layer) * shape.layer_floats();
    }
};

}  // namespace qwenrt
