// Flash attention, one page at a time: scores, an online softmax, and the weighted values.
#pragma once

#include "cpu/kernels/float_product.h"

namespace qwenrt::cpu {
namespace {

inline void rotate(const float* head, const float* turn, float factor, int head_size, float* out) {
    const int half = head_size / 2;
    for (int i = 0; i < half; i += lanes) {
        const auto first = load<F32>(head + i);
        const auto second = load<F32>(head + half + i);
        const auto cosine = load<F32>(turn + i);
        const auto sine = load<F32>(turn + half + i);
        store(multiply_add(first, cosine, -second * sine) * factor, out + i);
        store(multiply_add(second, cosine, first * sine) * factor, out + half + i);
    }
}

inline void write_slot(const float* key, const float* value, int head_size, int slot, std::uint16_t* page) {
    for (int first = 0; first < head_size; first += lanes) {
        std::uint16_t halves[lanes];
        store_f16(load<F32>(key + first), halves);
        for (int i = 0; i < lanes; ++i) page[key_index(head_size, slot, first + i)] = halves[i];
        store_f16(load<F32>(value + first), page + value_index(head_size, slot, first));
    }
}

// Turns one row's scores into weights, and rescales what the row has gathered if its largest score rises.
inline void update_softmax(float* scores, int visible, float* partial, PartialLayout layout) {
    for (int slot = visible; slot < page_tokens; ++slot) scores[slot] = -std::numeric_limits<float>::infinity();
    const F32 previous = splat(partial[layout.largest()]);
    F32 largest = previous;
    for (int slot = 0; slot < page_tokens; slot += lanes) largest = larger(largest, load<F32>(scores + slot));
    largest = lane_max(largest);

    F32 total{};
    for (int slot = 0; slot < page_tokens; slot += lanes) {
        const F32 weights = exp2(load<F32>(scores + slot) - largest);
        store(weights, scores + slot);
        total += weights;
    }
    const F32 shrink = exp2(previous - largest);
    for (int i = 0; i < layout.head_size; i += lanes) store(load<F32>(partial + i) * shrink, partial + i);
    partial[layout.total()] = partial[layout.total()] * shrink[0] + lane_sum(total);
    partial[layout.largest()] = largest[0];
}

inline void visit_page(const PageVisit& visit) {
    const int head_size = visit.head_size;
    const PartialLayout layout{head_size};
    const auto bytes = [](const std::uint16_t* halves) { return reinterpret_cast<const std::byte*>(halves); };
    const int rows = visit.tokens * visit.group;
    const int tile = float_tile_size(rows);

    for (int first = 0; first < rows; first += tile) {
        const int count = std::min(tile, rows - first);
        // Values are read only as far as the tile's last row sees: later slots may hold NaN, which no zero cancels.
        const int filled = std::min(page_tokens, visit.visible + (first + count - 1) / visit.group);
        const std::uint16_t* upcoming = first == 0 ? visit.next_page : visit.page;
        float* partials = visit.partials + first * layout.floats();
        alignas(64) float scores[float_tile_tokens][page_tokens];
        for (int row = 0; row < count; ++row) {
            for (int slot = 0; slot < page_tokens; slot += lanes) store(F32{}, &scores[row][slot]);
        }

        for (int slot = 0; slot < filled; slot += strip_rows) {
            const std::size_t keys = key_index(head_size, slot, 0);
            float_tiles(FloatProduct<F16Columns>{bytes(visit.page + keys), bytes(upcoming + keys), head_size,
                                                 visit.queries + first * head_size, static_cast<std::size_t>(head_size),
                                                 &scores[0][slot], page_tokens},
                        count);
        }
        for (int row = 0; row < count; ++row) {
            update_softmax(scores[row], visit.visible + (first + row) / visit.group, partials + row * layout.floats(),
                           layout);
        }
        for (int dimension = 0; dimension < head_size; dimension += strip_rows) {
            const std::size_t values = value_index(head_size, 0, dimension);
            float_tiles(FloatProduct<F16Columns>{bytes(visit.page + values), bytes(upcoming + values), filled,
                                                 scores[0], page_tokens, partials + dimension, layout.floats()},
                        count);
        }
    }
}

inline void merge_partials(float* partials, const float* later, int rows, int head_size) {
    const PartialLayout layout{head_size};
    for (int row = 0; row < rows; ++row, partials += layout.floats(), later += layout.floats()) {
        const float largest = std::max(partials[layout.largest()], later[layout.largest()]);
        const F32 own_share = exp2(splat(partials[layout.largest()] - largest));
        const F32 later_share = exp2(splat(later[layout.largest()] - largest));
        for (int i = 0; i < head_size; i += lanes) {
            store(multiply_add(load<F32>(later + i), later_share, load<F32>(partials + i) * own_share), partials + i);
        }
        partials[layout.total()] = partials[layout.total()] * own_share[0] + later[layout.total()] * later_share[0];
        partials[layout.largest()] = largest;
    }
}

inline void finish_partial(const float* partial, int head_size, float* out) {
    const float factor = 1 / partial[PartialLayout{head_size}.total()];
    for (int i = 0; i < head_size; i += lanes) store(load<F32>(partial + i) * factor, out + i);
}

constexpr AttentionKernels attention_kernels{rotate, write_slot, visit_page, merge_partials, finish_partial};

}  // namespace
}  // namespace qwenrt::cpu
