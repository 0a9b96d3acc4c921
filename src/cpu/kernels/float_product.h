// Products with F32, F16, BF16 and FP8 strips. Each output adds its columns in order, whatever the tile.
#pragma once

#include "cpu/kernels/prefetch.h"
#include "cpu/kernels/vector.h"

namespace qwenrt::cpu {
namespace {

// A format says how `bytes` of a strip meet `plane_inputs` inputs, each of `input_columns` columns.
struct FloatInputs {
    using Input = float;
    static constexpr int input_columns = 1;

    static F32 accumulate(F32 weights, float input, F32 sum) { return multiply_add(weights, splat(input), sum); }
};

struct F32Columns : FloatInputs {
    static constexpr int plane_inputs = 1;
    static constexpr std::size_t bytes = plane_bytes;

    static F32 weights(const std::byte* plane, int /*input*/, int row) { return F32(load_words(plane, row)); }
};

struct F16Columns : FloatInputs {
    static constexpr int plane_inputs = 1;
    static constexpr std::size_t bytes = half_plane_bytes;

    static F32 weights(const std::byte* plane, int /*input*/, int row) { return load_f16(plane + 2 * row); }
};

struct Bf16Columns : FloatInputs {
    static constexpr int plane_inputs = 2;
    static constexpr std::size_t bytes = plane_bytes;

    static F32 weights(const std::byte* plane, int input, int row) {
        const I32 pairs = load_words(plane, row);
        return F32(input == 0 ? pairs << 16 : pairs & ~0xffff);
    }
};

// A block's codes, as the float16 numbers with the same fields. Those are 256 times too small.
struct Fp8Columns : FloatInputs {
    static constexpr int plane_inputs = 2;
    static constexpr std::size_t bytes = half_plane_bytes;
    static constexpr int block = traits(TensorType::fp8).block;

    static F32 weights(const std::byte* plane, int input, int row) {
        using Pairs = std::int16_t __attribute__((vector_size(2 * lanes)));
        const auto pairs = load<Pairs>(plane + 2 * row);
        const Pairs halves = (input == 0 ? pairs << 8 : pairs) >> 1 & ~0x407f;
        return load_f16(&halves);
    }
    static F32 scales(const std::byte* header, int row) { return F32(load_words(header, row)) * 256; }
};

// sums[tokens][strip_rows] += inputs[tokens][depth] * strip[depth][strip_rows]
template <class Format>
struct FloatProduct {
    const std::byte* strip;
    const std::byte* upcoming;  // prefetched at the pace at which the strip is read
    int depth;
    const typename Format::Input* inputs;
    std::size_t input_stride;
    float* sums;
    std::size_t sum_stride;
    bool across_pages = false;  // prefetches the strip's own stream that way, in place of `upcoming`
};

template <int Tokens, class Format>
void float_tile(const FloatProduct<Format>& product, int row) {
    F32 sums[Tokens][tile_vectors];
    QWENRT_UNROLL
    for (int i = 0; i < Tokens * tile_vectors; ++i) {
        sums[i / tile_vectors][i % tile_vectors] =
            load<F32>(product.sums + i / tile_vectors * product.sum_stride + row + i % tile_vectors * lanes);
    }
    // Each pass over the strip requests its share of what comes next, so that memory is busy in all of them.
    constexpr int passes = strip_rows / tile_rows;
    const std::byte* share = product.upcoming + product.depth / Format::plane_inputs * Format::bytes * row / strip_rows;
    std::size_t offset = 0;
    for (int first = 0; first < product.depth; first += Format::plane_inputs, offset += Format::bytes) {
        if (product.across_pages) {
            prefetch_across_pages<Format::bytes>(product.strip + offset);
            prefetch<Format::bytes>(product.strip + offset + l2_distance);
        } else {
            prefetch<Format::bytes / passes>(share + offset / passes);
        }
        QWENRT_UNROLL
        for (int input = 0; input < Format::plane_inputs; ++input) {
            const auto low = Format::weights(product.strip + offset, input, row);
            const auto high = Format::weights(product.strip + offset, input, row + lanes);
            QWENRT_UNROLL
            for (int token = 0; token < Tokens; ++token) {
                const auto value =
                    load<typename Format::Input>(product.inputs + token * product.input_stride + first + input);
                sums[token][0] = Format::accumulate(low, value, sums[token][0]);
                sums[token][1] = Format::accumulate(high, value, sums[token][1]);
            }
        }
    }
    QWENRT_UNROLL
    for (int i = 0; i < Tokens * tile_vectors; ++i) {
        store(sums[i / tile_vectors][i % tile_vectors],
              product.sums + i / tile_vectors * product.sum_stride + row + i % tile_vectors * lanes);
    }
}

// For 1 to `Most` tokens.
template <int Most = float_tile_tokens, class Format>
void float_tiles(const FloatProduct<Format>& product, int tokens) {
    if constexpr (Most > 1) {
        if (tokens < Most) return float_tiles<Most - 1>(product, tokens);
    }
    for (int row = 0; row < strip_rows; row += tile_rows) float_tile<Most>(product, row);
}

// Tiles of even size: 7 tokens go as 4 and 3, since a tile of 1 is nearly as slow.
inline int float_tile_size(int tokens) { return ceil_div(tokens, ceil_div(tokens, float_tile_tokens)); }

template <class Format>
void multiply_floats(const std::byte* strip, const Inputs& inputs, int first_token, int tokens, float* sums) {
    constexpr int slab_inputs = slab_columns / Format::input_columns;
    // The first pass reads a whole slab, and requests only its share.
    constexpr std::size_t slab_bytes = slab_inputs / Format::plane_inputs * Format::bytes;
    constexpr std::size_t lead = prefetch_distance + slab_bytes - slab_bytes * tile_rows / strip_rows;
    const int tile = float_tile_size(tokens);
    for (int column = 0; column < inputs.columns; column += slab_columns) {
        const int depth = std::min(slab_columns, inputs.columns - column) / Format::input_columns;
        for (int token = 0; token < tokens; token += tile) {
            const auto* values = inputs.at<typename Format::Input, Format::input_columns>(column, first_token + token);
            // The first tile pulls the weights in; the others, the next tile's inputs.
            const auto* upcoming =
                token == 0 ? strip + lead : reinterpret_cast<const std::byte*>(values + tile * slab_inputs);
            float_tiles(FloatProduct<Format>{strip, upcoming, depth, values, slab_inputs, sums + token * strip_rows,
                                             strip_rows, token == 0 && wants_several_streams},
                        std::min(tile, tokens - token));
        }
        strip += depth / Format::plane_inputs * Format::bytes;
    }
}

// Each block has sums of its own, which its scales then multiply.
inline void multiply_fp8(const std::byte* strip, const Inputs& inputs, int first_token, int tokens, float* sums) {
    constexpr int block = Fp8Columns::block;
    const int tile = float_tile_size(tokens);
    for (int column = 0; column < inputs.columns; column += block, strip += strip_bytes(TensorType::fp8, block)) {
        const std::byte* codes = strip + plane_bytes;
        for (int token = 0; token < tokens; token += tile) {
            const int count = std::min(tile, tokens - token);
            alignas(64) float own[float_tile_tokens * strip_rows] = {};
            float_tiles(FloatProduct<Fp8Columns>{codes, codes + prefetch_distance, block,
                                                 inputs.at<float>(column, first_token + token), slab_columns, own,
                                                 strip_rows, token == 0 && wants_several_streams},
                        count);
            for (int i = 0; i < count * strip_rows; i += lanes) {
                float* place = sums + token * strip_rows + i;
                store(multiply_add(load<F32>(own + i), Fp8Columns::scales(strip, i % strip_rows), load<F32>(place)),
                      place);
            }
        }
    }
}

inline void prepare_floats(const float* row, const float* norm, float factor, const Inputs& inputs, int token) {
    for (int column = 0; column < inputs.columns; column += lanes) {
        store(normalized(row, norm, factor, column), inputs.at<float>(column, token));
    }
}

template <class Format>
void read_float_row(const std::byte* strip, int columns, int row, float* values) {
    for (int column = 0; column < columns; ++column) {
        const std::byte* plane = strip + column / Format::plane_inputs * Format::bytes;
        values[column] = Format::weights(plane, column % Format::plane_inputs, row / lanes * lanes)[row % lanes];
    }
}

inline void read_fp8_row(const std::byte* strip, int columns, int row, float* values) {
    constexpr int block = Fp8Columns::block;
    for (int column = 0; column < columns; column += block, strip += strip_bytes(TensorType::fp8, block)) {
        read_float_row<Fp8Columns>(strip + plane_bytes, block, row, values + column);
        const float scale = Fp8Columns::scales(strip, row / lanes * lanes)[row % lanes];
        for (int i = 0; i < block; ++i) values[column + i] *= scale;
    }
}

}  // namespace
}  // namespace qwenrt::cpu
