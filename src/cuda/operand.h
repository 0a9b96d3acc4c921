// A product's input on the bf16 tier, which the kernel before it writes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cuda/tiled_matrix.h"

namespace qwenrt::cuda {

// BF16 [tokens, columns], row-major. For the decode kernel it is interleaved, so that each load of a warp is one run:
// [128 columns][eight of tokens][8 columns of each group][token][group]. The slots of experts are several such
// operands, one after another.
struct Operand {
    static constexpr int piece_values = 8 * tile_groups * 8;
    static constexpr int span_values = max_tile_tokens * tile_columns;

    std::uint16_t* values = nullptr;
    int columns = 0;
    bool interleaved = false;

    [[nodiscard]] constexpr std::size_t index(int token, int column) const {
        if (!interleaved) return static_cast<std::size_t>(token) * columns + column;
        const int span = (token >> 4) * ((columns + tile_columns - 1) >> 7) + (column >> 7);
        const int piece = (token >> 3 & 1) * 4 + (column >> 3 & 3);
        return span * span_values + piece * piece_values + (token & 7) * 32 + (column >> 5 & 3) * 8 + (column & 7);
    }
};

inline constexpr int square_columns = 16;

// With a norm, the operand is the input times its weights, and its division waits for the finished sum.
struct NormedOperand {
    Operand operand;
    const float* norm = nullptr;  // [columns], or null
    float norm_epsilon = 0;
    float* squares = nullptr;  // of the input: [tokens, columns / square_columns]
};

// Room for the operands of a step's two spans of rows, and then their squares.
class OperandMemory {
public:
    // An interleaved operand has room for max_tile_tokens, however many it holds.
    OperandMemory(int max_rows, int columns) : tokens_(max_rows + 2 * max_tile_tokens), columns_(columns) {}

    [[nodiscard]] std::size_t bytes() const { return value_bytes(tokens_) + square_bytes(tokens_); }

    [[nodiscard]] NormedOperand place(std::byte* memory, int first_row, int rows) const {
        const int first = round_up(first_row, max_tile_tokens);
        return {.operand = {reinterpret_cast<std::uint16_t*>(memory + value_bytes(first)), columns_,
                            rows <= max_tile_tokens},
                .squares = reinterpret_cast<float*>(memory + value_bytes(tokens_) + square_bytes(first))};
    }

private:
    [[nodiscard]] std::size_t value_bytes(int tokens) const {
        return sizeof(std::uint16_t) * tokens * round_up(columns_, tile_columns);
    }
    [[nodiscard]] std::size_t square_bytes(int tokens) const {
        return sizeof(float) * tokens * (columns_ / square_columns);
    }

    int tokens_;
    int columns_;
};

}  // namespace qwenrt::cuda
