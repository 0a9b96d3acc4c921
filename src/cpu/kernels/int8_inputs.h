// Rounds a product's inputs to int8, and finds what each chunk owes to the weights' offset or minimum.
#pragma once

#include "cpu/kernels/column_pairs.h"

namespace qwenrt::cpu {
namespace {

// Types that agree here share their inputs.
struct InputForm {
    int group;
    int offset;      // or 0, for weights with a minimum
    int room;        // see column_pairs.h
    bool in_halves;  // a start is two 16-bit numbers, for each step's first two columns and for its last two
};

constexpr InputForm input_form(const TypeTraits& type) {
    return {type.group, start_offset(type), pair_room(type), !type.has_minimum && fits_halves(type)};
}

// Lane i of a vector of results is chunk i % Chunks', which spares most of the steps across lanes.
template <InputForm Form, int Chunks>
void quantize_chunks(const float* row, const float* norm, float factor, int first, Int8Chunk* chunks) {
    constexpr int vectors = chunk_columns / lanes, groups = chunk_columns / Form.group;
    // Magnitudes are compared as integers, where a NaN is the largest: it reaches the scale and is not lost.
    F32 values[Chunks][vectors];
    I32 magnitudes[Chunks] = {};
    for (int chunk = 0; chunk < Chunks; ++chunk) {
        QWENRT_UNROLL
        for (int i = 0; i < vectors; ++i) {
            values[chunk][i] = normalized(row, norm, factor, first + chunk * chunk_columns + i * lanes);
            magnitudes[chunk] = larger(magnitudes[chunk], I32(values[chunk][i]) & 0x7fffffff);
        }
    }
    const auto largest = F32(reduce_each<Reduction::max, Chunks>(magnitudes));
    constexpr float limit = largest_input_code(Form.room);
    const F32 inverses = largest > 1e-36F ? limit / largest : F32{};
    const F32 scales = largest / limit;

    I32 sums[groups][Chunks];
    I32 terms[Chunks];
    for (int chunk = 0; chunk < Chunks; ++chunk) {
        const F32 inverse = splat(inverses[chunk]);
        I32 sum{}, term{};
        QWENRT_UNROLL
        for (int column = 0; column < chunk_columns; column += lanes) {
            // Where a value is not finite the scale tells, and the codes must only not overflow their sum.
            const I32 codes = round_to_int(values[chunk][column / lanes] * inverse) & (inverse > 0);
            store_int8(codes, chunks[chunk].codes + column);
            if constexpr (Form.room > 0) term += token_terms<Form.room>(codes, column);
            sum = column % Form.group == 0 ? codes : sum + codes;
            sums[column / Form.group][chunk] = Form.in_halves ? sum << (lane_numbers() & 2) * 8 : sum;
        }
        terms[chunk] = term;
    }

    QWENRT_UNROLL
    for (int group = 0; group < groups; ++group) {
        const I32 totals = reduce_each<Reduction::sum, Chunks>(sums[group]);
        I32 starts = -Form.offset * totals;
        // A negative low half has borrowed from the high one.
        if constexpr (Form.in_halves) starts += (starts & 0x8000) << 1;
        const F32 scaled = scales * to_float(totals);
        const I32 paired =
            Form.room > 0 ? I32(splat(rounder)) + starts - reduce_each<Reduction::sum, Chunks>(terms) : I32{};
        for (int chunk = 0; chunk < Chunks; ++chunk) {
            chunks[chunk].scale = scales[chunk];
            if constexpr (Form.offset == 0) chunks[chunk].sums[group] = scaled[chunk];
            if constexpr (Form.offset != 0) chunks[chunk].starts[group] = starts[chunk];
            if constexpr (Form.room > 0) chunks[chunk].paired_start = paired[chunk];
        }
    }
}

template <InputForm Form>
void prepare_int8(const float* row, const float* norm, float factor, const Inputs& inputs, int token) {
    constexpr int together = std::min(lanes, slab_chunks);
    const auto chunk_at = [&](int column) { return inputs.at<Int8Chunk, chunk_columns>(column, token); };
    int first = 0;
    for (; first + together * chunk_columns <= inputs.columns; first += together * chunk_columns)
        quantize_chunks<Form, together>(row, norm, factor, first, chunk_at(first));
    for (; first < inputs.columns; first += chunk_columns)
        quantize_chunks<Form, 1>(row, norm, factor, first, chunk_at(first));
}

}  // namespace
}  // namespace qwenrt::cpu
