// Products of quantized strips and int8 inputs: which tiles take which tokens.
#pragma once

#include "cpu/kernels/int8_tile.h"

namespace qwenrt::cpu {
namespace {

// As the strip holds the codes.
constexpr Coding packed_coding(const TypeTraits& type) {
    return {dot_bits(type),   type.bits,         type.has_levels(),     type.group,
            type.has_minimum, fits_halves(type), has_whole_scales(type)};
}

// As expand_codes writes them.
constexpr Coding expanded_coding(const TypeTraits& type) {
    Coding code = packed_coding(type);
    code.stored_bits = 8;
    code.has_levels = false;
    code.is_centred = has_sdot;
    code.is_folded = folds_scales(type);
    if (has_sdot) code.bits = 7;
    return code;
}

// The same, with pairs of columns.
constexpr Coding paired(Coding code, int room) {
    code.is_paired = true;
    code.room = code.stored_bits == 8 ? 0 : room;
    return code;
}

// Fewer tokens do not repay the rows' terms.
constexpr int least_paired_tokens = 5;

// For `Least` to `Most` tokens, unpacking codes in registers.
template <Coding Code, int Least = 1, int Most = packed_tile_tokens>
void packed_tile(const Int8Product& product, int tokens) {
    if constexpr (Most > Least) {
        if (tokens < Most) return packed_tile<Code, Least, Most - 1>(product, tokens);
    }
    int8_tile<Code, Most, true>(product);
}

template <TensorType Type>
void multiply_quantized(const std::byte* strip, const Inputs& inputs, int first_token, int tokens, float* sums) {
    constexpr TypeTraits type = traits(Type);
    constexpr Coding packed = packed_coding(type), expanded = expanded_coding(type);
    // Two groups in a chunk keep a third sum in the registers.
    constexpr int tile_tokens = type.group == 16 ? std::min(int8_tile_tokens, 5) : int8_tile_tokens;
    // The first tile takes the remainder and pulls the slab in. The others are full, and share codes expanded once.
    const int first_tokens = tokens - round_up(std::max(0, tokens - packed_tile_tokens), tile_tokens);
    constexpr int centre = has_sdot ? code_offset<Type> : 0;
    auto* first_tile = packed_tile<packed>;
    auto* expand = expand_codes<type.bits, type.has_levels(), centre>;
    auto* full_tile = int8_tile<expanded, tile_tokens, false>;
    if constexpr (constexpr int room = pair_room(type); room > 0) {
        if (has_spare_adders) {
            if (first_tokens >= least_paired_tokens)
                first_tile = packed_tile<paired(packed, room), least_paired_tokens>;
            expand = expand_pairs<type.bits, type.has_levels(), room>;
            full_tile = int8_tile<paired(expanded, room), tile_tokens, false>;
        }
    }
    constexpr int slab_lines = strip_bytes(Type, slab_columns) / 64;
    const int tile_lines = slab_lines / std::max(1, (tokens - first_tokens) / tile_tokens);
    const I32 levels = load_table(&traits(Type).levels);
    UnpackedSlab scales;
    alignas(64) std::byte bytes[slab_chunks * paired_chunk_bytes];

    for (int column = 0; column < inputs.columns; column += slab_columns) {
        const int chunks = std::min(slab_columns, inputs.columns - column) / chunk_columns;
        if constexpr (type.has_grid()) {
            prefetch<strip_bytes(Type, slab_columns)>(strip + prefetch_distance);
        } else {
            constexpr std::size_t headers = slab_columns / type.block * header_bytes(type);
            prefetch<headers>(look_ahead<headers>(strip));
        }
        const std::byte* codes = unpack_slab<Type, has_whole_scales(type)>(strip, chunks, scales);
        const auto* slab_inputs = inputs.at<Int8Chunk, chunk_columns>(column, first_token);
        strip += strip_bytes(Type, chunks * chunk_columns);
        first_tile({levels, codes, &scales, chunks, slab_inputs, sums}, first_tokens);

        if ((type.bits != 8 || has_sdot) && tokens > first_tokens) {
            expand(codes, chunks, levels, bytes);
            if constexpr (expanded.is_folded) fold_scales<type.offset>(scales, bytes);
            codes = bytes;
        }
        // Memory would idle during these tiles, so they take turns to request what the next first tile would wait for.
        const std::byte* upcoming = strip + 2 * prefetch_distance;
        for (int token = first_tokens; token < tokens; token += tile_tokens) {
            for (int line = 0; line < tile_lines; ++line, upcoming += 64) prefetch<64, Cache::l2>(upcoming);
            full_tile({levels, codes, &scales, chunks, slab_inputs + token * slab_chunks, sums + token * strip_rows});
        }
    }
}

}  // namespace
}  // namespace qwenrt::cpu
