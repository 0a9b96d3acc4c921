// Attention's part of a tier's table of functions.
#pragma once

#include <cstddef>

#include "core/backend/host_cache.h"
#include "cpu/layout.h"

namespace qwenrt::cpu {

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
    const PageLayout& layout;
    const std::byte* page;
    const std::byte* next_page;  // to prefetch; may be `page`
    const float* queries;        // [tokens][group][head_size], scaled so that scores are base-2 logarithms
    float* partials;             // [tokens][group][PartialLayout::floats]
    int head_size;
    int tokens;
    int group;
    int visible;  // slots that the first token sees; each later token sees one more
};

// One token's key and value, for one KV head's share of a page.
struct SlotWrite {
    const PageLayout& layout;
    std::byte* page;
    int slot;
    int head_size;
    const float* key;
    const float* key_centre;  // read for 8-bit keys only; mixed, as they are
    const float* value;
};

struct AttentionKernels {
    // RMSNorm times `factor`. This and `rotate` may work in place.
    void (*normalize)(const float* head, const float* norm, float epsilon, float factor, int head_size, float* out);
    // `turn` is the position's cosines, then its sines.
    void (*rotate)(const float* head, const float* turn, float factor, int head_size, float* out);
    // The Hadamard transform of page_layout.h.
    void (*mix)(float* head, int head_size);
    void (*write_slot)(const SlotWrite& write);
    void (*visit_page)(const PageVisit& visit);
    // Adds the keys of `later` to those of `partials`.
    void (*merge_partials)(float* partials, const float* later, int rows, int head_size);
    void (*finish_partial)(const float* partial, int head_size, float* out);
    // Multiplies by the gates' sigmoids.
    void (*gate)(const float* gates, int count, float* heads);
};

}  // namespace qwenrt::cpu
