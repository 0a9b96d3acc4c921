// The KV cache as the CPU holds it, which a GPU may borrow.
#pragma once

#include <cstddef>

#include "core/backend/page_layout.h"
#include "core/tensor/strips.h"

namespace qwenrt {

// [page][layer][KV head], so that memory is committed as pages fill.
struct HostCache {
    std::byte* pages = nullptr;
    int layers = 0;

    // `bytes` are those of one page of one layer.
    [[nodiscard]] std::byte* at(Page page, int layer, std::size_t bytes) const {
        return pages + (static_cast<std::size_t>(page) * layers + layer) * bytes;
    }
};

// A page's keys and its values are strips, so attention is two ordinary products. Keys are
// [page_tokens / strip_rows][head_size][strip_rows], and values [head_size / strip_rows][page_tokens][strip_rows].
constexpr std::size_t key_index(int head_size, int slot, int dimension) {
    return (slot / strip_rows * head_size + dimension) * strip_rows + slot % strip_rows;
}

constexpr std::size_t value_index(int slot, int dimension) {
    return (dimension / strip_rows * page_tokens + slot) * strip_rows + dimension % strip_rows;
}

}  // namespace qwenrt
