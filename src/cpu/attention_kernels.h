// Attention's part of a tier's table of functions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cpu/layout.h"

namespace qwenrt::cpu {

// One KV head's share of a page is its keys, then its values, each as F16 strips. Attention is then two ordinary
// products: keys are [page_tokens / strip_rows][head_size][strip_rows] and values [head_size / strip_rows][page_tokens]
// [strip_rows].
constexpr std::size_t key_index(int head_size, int slot, int dimension) {
    return (slot / strip_rows * head_size + dimension) * strip_rows + slot % strip_rows;
}

constexpr std::size_t value_index(int head_size, int slot, int dimension) {
    return (head_size + dimension / strip_rows * strip_rows) * page_tokens + slot * strip_rows + dimension % strip_rows;
}

// An attention row over some of its keys: the largest score, the sum of the weights 2^(score - largest), and the
// weighted sum of the values, of which only head_size floats are stored.
struct PartialLayout {
    int head_size;

    [[nodiscard]] constexpr int largest() const { return head_size; }
    [[nodiscard]] constexpr int total() const { return head_size + 1; }
    [[nodiscard]] constexpr std::size_t floats() const { return head_size + 16; }  // whole cache lines
};

// Query rows against one KV head's share of one page.
struct PageVisit {
    const std::uint16_t* page;
    const std::uint16_t* next_page;  // to prefetch; may be `page`
    const float* queries;            // [tokens][group][head_size], scaled so that scores are base-2 logarithms
    float* partials;                 // [tokens][group][PartialLayout::floats]
    int head_size;
    int tokens;
    int group;
    int visible;  // slots that the first token sees; each later token sees one more
};

struct AttentionKernels {
    // `turn` is the position's cosines, then its sines.
    void (*rotate)(const float* head, const float* turn, float factor, int head_size, float* out);
    void (*write_slot)(const float* key, const float* value, int head_size, int slot, std::uint16_t* page);
    void (*visit_page)(const PageVisit& visit);
    // Adds the keys of `later` to those of `partials`.
    void (*merge_partials)(float* partials, const float* later, int rows, int head_size);
    void (*finish_partial)(const float* partial, int head_size, float* out);
};

}  // namespace qwenrt::cpu
