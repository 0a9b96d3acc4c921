// How the CPU backend lays out a product's inputs. Its weights are strips.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/backend/batch.h"
#include "core/base/numbers.h"
#include "core/tensor/strips.h"

namespace qwenrt::cpu {

// 32 inputs of one token, for quantized weights: input = scale * code.
struct alignas(16) Int8Chunk {
    std::int8_t codes[chunk_columns];
    float scale;
    union {
        float sums[2];           // for weights with a minimum: the sum of each group's rounded inputs
        std::int32_t starts[2];  // for weights with an offset: -offset * the sum of each group's codes
    };
    std::int32_t paired_start;  // see column_pairs.h
};

// A product's inputs, as [slab][token][the slab's columns], so that a sweep over the tokens reads memory in order.
struct Inputs {
    std::byte* data = nullptr;
    int tokens = 0;
    int columns = 0;

    // `Item` holds `ItemColumns` inputs.
    template <class Item, int ItemColumns = 1>
    [[nodiscard]] Item* at(int column, int token) const {
        const std::size_t row = static_cast<std::size_t>(column / slab_columns) * tokens + token;
        return reinterpret_cast<Item*>(data) + (row * slab_columns + column % slab_columns) / ItemColumns;
    }
};

}  // namespace qwenrt::cpu
