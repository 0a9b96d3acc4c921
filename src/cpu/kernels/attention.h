// Flash attention, one page at a time: scores, an online softmax, and the weighted values.
#pragma once

#include "cpu/kernels/float_product.h"
#include "cpu/kernels/heads.h"

namespace qwenrt::cpu {
namespace {

// Two columns at a time make a cache line. Codes are finite in unused slots too, so an odd depth may run over.
struct Int8Columns : FloatInputs {
    static constexpr int plane_inputs = 2;
    static constexpr std::size_t bytes = 2 * strip_rows;

    static F32 weights(const std::byte* plane, int input, int row) {
        return widen(reinterpret_cast<const std::int8_t*>(plane) + input * strip_rows + row,
                     std::make_integer_sequence<int, lanes>());
    }

    // GCC makes one instruction of this, and dozens of __builtin_convertvector.
    template <int... Lane>
    static F32 widen(const std::int8_t* codes, std::integer_sequence<int, Lane...> /*lanes*/) {
        // On Arm it would move them one by one, so a look-up puts each on top of its lane.
        if constexpr (has_sdot) return to_float(look_up(I32{load<std::int32_t>(codes)}, I32{Lane << 24 ...}) >> 24);
        return to_float(I32{codes[Lane]...});
    }
};

// sums[rows][strip_rows] += inputs[rows][depth] * a strip of cached keys or values, before any scales.
struct CacheProduct {
    const std::byte* cached;
    const std::byte* upcoming;
    bool is_int8;
    int depth;
    const float* inputs;
    std::size_t input_stride;
    std::size_t sum_stride;
    int rows;

    void add(std::size_t first_element, float* sums) const {
        const auto run = [&]<class Format>(Format /*format*/, std::size_t offset) {
            float_tiles(
                FloatProduct<Format>{cached + offset, upcoming + offset, depth, inputs, input_stride, sums, sum_stride},
                rows);
        };
        is_int8 ? run(Int8Columns{}, first_element) : run(F16Columns{}, 2 * first_element);
    }
};

// So many queries meet the keys' centre together, which hides the latency of their sums.
constexpr int centre_rows = std::min(lanes, 8);

// Turns up to centre_rows queries' products with the keys' codes into their scores.
inline void scale_scores(float (*scores)[page_tokens], int rows, const float* queries, const PageVisit& visit) {
    const auto* scales = reinterpret_cast<const float*>(visit.page + visit.layout.key_scales);
    const auto* centre = reinterpret_cast<const float*>(visit.page + visit.layout.key_centre);
    F32 products[centre_rows] = {};
    for (int i = 0; i < visit.head_size; i += lanes) {
        QWENRT_UNROLL
        for (int row = 0; row < centre_rows; ++row) {
            const float* query = queries + std::min(row, rows - 1) * visit.head_size;
            products[row] = multiply_add(load<F32>(query + i), load<F32>(centre + i), products[row]);
        }
    }
    const F32 centre_scores = reduce_each<Reduction::sum, centre_rows>(products);
    for (int row = 0; row < rows; ++row) {
        for (int slot = 0; slot < page_tokens; slot += lanes) {
            float* place = &scores[row][slot];
            store(multiply_add(load<F32>(place), load<F32>(scales + slot), splat(centre_scores[row])), place);
        }
    }
}

// Makes weights for the values' codes. A masked slot's stays zero, although its scale may be NaN.
inline void scale_weights(float* weights, const PageVisit& visit) {
    const auto* scales = reinterpret_cast<const float*>(visit.page + visit.layout.value_scales);
    for (int slot = 0; slot < page_tokens; slot += lanes) {
        const auto weight = load<F32>(weights + slot);
        store(weight == 0 ? weight : weight * load<F32>(scales + slot), weights + slot);
    }
}

// What the products' own prefetching leaves out.
[[gnu::always_inline]] inline void prefetch_scales(const std::byte* page, const PageLayout& layout) {
    for (int offset = layout.key_scales; offset < layout.values; offset += 64) prefetch<64>(page + offset);
    for (int offset = layout.value_scales; offset < layout.bytes; offset += 64) prefetch<64>(page + offset);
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
    const PageLayout& stored = visit.layout;
    const int rows = visit.tokens * visit.group;
    const int tile = float_tile_size(rows);

    for (int first = 0; first < rows; first += tile) {
        const int count = std::min(tile, rows - first);
        // Values are read only as far as the tile's last row sees: later slots may hold NaN, which no zero cancels.
        const int filled = std::min(page_tokens, visit.visible + (first + count - 1) / visit.group);
        const std::byte* upcoming = first == 0 ? visit.next_page : visit.page;
        const float* queries = visit.queries + first * head_size;
        float* partials = visit.partials + first * layout.floats();
        alignas(64) float scores[float_tile_tokens][page_tokens];
        for (int row = 0; row < count; ++row) {
            for (int slot = 0; slot < page_tokens; slot += lanes) store(F32{}, &scores[row][slot]);
        }

        const CacheProduct keys{visit.page,  upcoming, stored.int8_keys,
                                head_size,   queries,  static_cast<std::size_t>(head_size),
                                page_tokens, count};
        for (int slot = 0; slot < filled; slot += strip_rows) keys.add(key_index(head_size, slot, 0), &scores[0][slot]);
        if (first == 0) prefetch_scales(upcoming, stored);
        for (int row = 0; stored.int8_keys && row < count; row += centre_rows)
            scale_scores(scores + row, std::min(centre_rows, count - row), queries + row * head_size, visit);
        for (int row = 0; row < count; ++row) {
            update_softmax(scores[row], visit.visible + (first + row) / visit.group, partials + row * layout.floats(),
                           layout);
            if (stored.int8_values) scale_weights(scores[row], visit);
        }
        const CacheProduct values{visit.page + stored.values,
                                  upcoming + stored.values,
                                  stored.int8_values,
                                  filled,
                                  scores[0],
                                  page_tokens,
                                  layout.floats(),
                                  count};
        for (int dimension = 0; dimension < head_size; dimension += strip_rows) {
            values.add(value_index(0, dimension), partials + dimension);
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

constexpr AttentionKernels attention_kernels{normalize_head, rotate,         mix,       write_slot, visit_page,
                                             merge_partials, finish_partial, gate_heads};

}  // namespace
}  // namespace qwenrt::cpu
