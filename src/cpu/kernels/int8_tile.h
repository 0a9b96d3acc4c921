// A few tokens' int8 inputs times one slab of a strip. Within a group, sums are exact integers. Each output then adds
// its groups in order, with the same float operations in every tile, so its value does not depend on the batch.
#pragma once

#include "cpu/kernels/column_pairs.h"
#include "cpu/kernels/prefetch.h"
#include "cpu/kernels/unpack.h"

namespace qwenrt::cpu {
namespace {

// All that a tile needs to know of a type. Types that agree here share their tiles.
struct Coding {
    int bits;         // for Dot
    int stored_bits;  // the type's, or 8 once expanded
    bool has_levels;  // that are still to be looked up
    int group;
    bool has_minimum;         // or else an offset
    bool in_halves;           // see fits_halves
    bool has_whole_scales;    // a slab is then summed from 0, and multiplied by its rows' units at the end
    bool is_centred = false;  // signed, with the offset taken off
    bool is_folded = false;   // with the scales
    bool is_paired = false;
    int room = 0;  // if the tile pairs the codes itself; 0 if expand_pairs has
};

struct Int8Product {
    I32 levels;
    const std::byte* codes;
    const UnpackedSlab* scales;
    int chunks;
    const Int8Chunk* inputs;  // [tokens][slab_chunks]
    float* sums;              // [tokens][strip_rows]
};

// For `Bytes` of weights that are about to be read at `now`: where as many are to be requested into L1.
template <std::size_t Bytes>
[[gnu::always_inline]] inline const std::byte* look_ahead(const std::byte* now) {
    if (has_sdot || !wants_several_streams) return now + 2 * prefetch_distance;
    prefetch_across_pages<Bytes>(now);
    return now + l2_distance;
}

// What meets in one chunk, for the tile_rows rows from `row` on.
template <Coding Code>
struct TileChunk {
    static constexpr bool has_row_terms = Code.is_paired && Code.room == 0;

    const Int8Product& product;
    int chunk;
    int row;
    const std::byte* ahead = nullptr;
    int lines_ahead = 0;

    // A few lines with each step: in bursts, they would reach up to a tenth less of the bandwidth.
    [[gnu::always_inline]] void request(int step) const {
        QWENRT_UNROLL
        for (int line = step * lines_ahead / chunk_steps; line < (step + 1) * lines_ahead / chunk_steps; ++line)
            prefetch<64>(ahead + 64 * line);
    }
    [[nodiscard, gnu::always_inline]] const std::byte* planes() const {
        return product.codes + chunk * (has_row_terms ? paired_chunk_bytes : chunk_bytes(Code.stored_bits));
    }
    [[nodiscard, gnu::always_inline]] I32 codes(int step, int i) const {
        return load_codes<Code.stored_bits, Code.has_levels>(planes(), step, row + i * lanes, product.levels);
    }
    [[nodiscard, gnu::always_inline]] const Int8Chunk& inputs(int token) const {
        return product.inputs[token * slab_chunks + chunk];
    }
    // From the slab's scales or minimums.
    [[nodiscard, gnu::always_inline]] F32 of_group(const float (*numbers)[strip_rows], int group, int i) const {
        return load<F32>(&numbers[chunk * (chunk_columns / Code.group) + group][row + i * lanes]);
    }
};

template <Coding Code, int Tokens>
using Dots = Dot<Code.bits>[Tokens][tile_vectors];

template <Coding Code, int Tokens>
[[gnu::always_inline]] inline void start_group(const TileChunk<Code>& at, int group, Dots<Code, Tokens>& dots) {
    constexpr bool has_start = !Code.has_minimum && !Code.is_centred && !Dot<Code.bits>::removes_offset;
    constexpr bool scales_halves = Code.has_whole_scales && has_halves<Dot<Code.bits>>;
    static_assert(!scales_halves || !has_start || Code.in_halves, "another start would miss its scale");
    constexpr int factor = Code.is_folded ? folded_offset_factor : 1;
    QWENRT_UNROLL
    for (int token = 0; token < Tokens; ++token) {
        const Int8Chunk& own = at.inputs(token);
        const I32 start = splat(Code.is_paired ? own.paired_start : has_start ? own.starts[group] * factor : 0);
        QWENRT_UNROLL
        for (int i = 0; i < tile_vectors; ++i) {
            dots[token][i].start(Code.in_halves ? I32{} : start);
            if constexpr (Code.in_halves) dots[token][i].start_halves(start);
            if constexpr (scales_halves)
                dots[token][i].scale_halves(I32(at.of_group(at.product.scales->scales, group, i)));
        }
    }
}

template <Coding Code, int Tokens>
[[gnu::always_inline]] inline void add_step(const TileChunk<Code>& at, int step, Dots<Code, Tokens>& dots) {
    at.request(step);
    const I32 codes[] = {at.codes(step, 0), at.codes(step, 1)};
    QWENRT_UNROLL
    for (int token = 0; token < Tokens; ++token) {
        const I32 four = step_inputs(at.inputs(token).codes, step);
        QWENRT_UNROLL
        for (int i = 0; i < tile_vectors; ++i) dots[token][i].add(step, codes[i], four);
    }
}

// A whole chunk, as column_pairs.h says.
template <Coding Code, int Tokens>
[[gnu::always_inline]] inline void add_pairs(const TileChunk<Code>& at, Dots<Code, Tokens>& dots,
                                             Dot<8> (&row_terms)[tile_vectors]) {
    QWENRT_UNROLL
    for (Dot<8>& term : row_terms) term.start(I32(splat(rounder)));
    QWENRT_UNROLL
    for (const int step : paired_order) {
        if (!starts_pair(step)) {
            add_step<Code, Tokens>(at, step, dots);
            continue;
        }
        at.request(step);
        at.request(step + 1);
        I32 own[] = {at.codes(step, 0), at.codes(step, 1)};
        I32 other[] = {at.codes(step + 1, 0), at.codes(step + 1, 1)};
        if constexpr (!TileChunk<Code>::has_row_terms) {
            QWENRT_UNROLL
            for (int i = 0; i < tile_vectors; ++i) pair_codes<Code.room>(own[i], other[i], row_terms[i]);
        }
        QWENRT_UNROLL
        for (int token = 0; token < Tokens; ++token) {
            const I32 four = step_inputs(at.inputs(token).codes, step);
            const I32 next = step_inputs(at.inputs(token).codes, step + 1);
            QWENRT_UNROLL
            for (int i = 0; i < tile_vectors; ++i)
                dots[token][i].add(step, add_bytes(four, other[i]), add_bytes(next, own[i]));
        }
    }
    QWENRT_UNROLL
    for (int i = 0; TileChunk<Code>::has_row_terms && i < tile_vectors; ++i)
        row_terms[i].start(load_words(at.planes() + chunk_bytes(8), at.row + i * lanes));
}

// A chunk's groups share the inputs' scale, so they are added up first.
template <Coding Code, int Tokens>
[[gnu::always_inline]] inline void add_chunk(const TileChunk<Code>& at, F32 (&sums)[Tokens][tile_vectors]) {
    constexpr int groups = chunk_columns / Code.group, steps = Code.group / 4;
    const UnpackedSlab& slab = *at.product.scales;
    std::conditional_t<Code.has_whole_scales, I32, F32> scaled[Tokens][tile_vectors];
    QWENRT_UNROLL
    for (int group = 0; group < groups; ++group) {
        Dots<Code, Tokens> dots;
        Dot<8> row_terms[tile_vectors];
        start_group<Code, Tokens>(at, group, dots);
        if constexpr (Code.is_paired) {
            add_pairs<Code, Tokens>(at, dots, row_terms);
        } else {
            QWENRT_UNROLL
            for (int step = 0; step < steps; ++step) add_step<Code, Tokens>(at, group * steps + step, dots);
        }

        const F32 scale[] = {at.of_group(slab.scales, group, 0), at.of_group(slab.scales, group, 1)};
        const F32 minimum[] = {at.of_group(slab.minimums, group, 0), at.of_group(slab.minimums, group, 1)};
        QWENRT_UNROLL
        for (int token = 0; token < Tokens; ++token) {
            const F32 input_scale = splat(at.inputs(token).scale);
            const F32 input_sum = Code.has_minimum ? splat(at.inputs(token).sums[group]) : F32{};
            QWENRT_UNROLL
            for (int i = 0; i < tile_vectors; ++i) {
                const Dot<Code.bits>& dot = dots[token][i];
                auto& so_far = scaled[token][i];
                if constexpr (Code.has_whole_scales) {
                    const I32 total = has_halves<Dot<Code.bits>> || Code.is_folded ? dot.sum : dot.sum * I32(scale[i]);
                    so_far = group == 0 ? total : so_far + total;
                } else {
                    const F32 total = Code.is_paired ? F32(dot.sum) - F32(row_terms[i].sum) : total_of(dot);
                    so_far = group == 0 ? total * scale[i] : multiply_add(total, scale[i], so_far);
                }
                F32& sum = sums[token][i];
                if constexpr (Code.has_minimum) sum = multiply_add(minimum[i], input_sum, sum);
                if (group + 1 == groups) sum = multiply_add(to_float(so_far), input_scale, sum);
            }
        }
    }
}

// `Streams` is for a tile that may be the first to read the slab from memory.
template <Coding Code, int Tokens, bool Streams>
[[gnu::noinline]] void int8_tile(const Int8Product& shared) {
    constexpr int passes = strip_rows / tile_rows;
    // Copies that no store can alias, so that they may stay in registers.
    const Int8Product product = shared;
    F32 sums[Tokens][tile_vectors];
    for (int pass = 0; pass < passes; ++pass) {
        const int row = pass * tile_rows;
        float* const places = product.sums + row;
        QWENRT_UNROLL
        for (int i = 0; i < Tokens * tile_vectors; ++i) {
            const int token = i / tile_vectors, own = i % tile_vectors;
            sums[token][own] = Code.has_whole_scales ? F32{} : load<F32>(places + token * strip_rows + own * lanes);
        }
        for (int chunk = 0; chunk < product.chunks; ++chunk) {
            const int turn = pass * product.chunks + chunk;
            TileChunk<Code> at{product, chunk, row};
            if constexpr (Streams) {
                constexpr std::size_t bytes = chunk_bytes(Code.stored_bits) / passes;
                at.ahead = look_ahead<bytes>(product.codes + turn * bytes);
                at.lines_ahead = (bytes + 63) / 64;
            } else {
                const Int8Chunk* next_tile = product.inputs + Tokens * slab_chunks;
                prefetch<Tokens * sizeof(Int8Chunk) / passes>(next_tile + Tokens * turn / passes);
            }
            add_chunk<Code, Tokens>(at, sums);
        }
        QWENRT_UNROLL
        for (int i = 0; i < Tokens * tile_vectors; ++i) {
            const int token = i / tile_vectors, own = i % tile_vectors;
            float* place = places + token * strip_rows + own * lanes;
            F32 sum = sums[token][own];
            if constexpr (Code.has_whole_scales)
                sum = multiply_add(sum, load<F32>(&product.scales->units[row + own * lanes]), load<F32>(place));
            store(sum, place);
        }
    }
}

}  // namespace
}  // namespace qwenrt::cpu
