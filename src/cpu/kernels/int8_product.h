// Products of quantized strips and int8 inputs. Within a group, sums are exact integers. Each output then adds its
// groups in order, with the same float operations in every tile, so its value does not depend on the batch.
#pragma once

#include "cpu/kernels/column_pairs.h"
#include "cpu/kernels/prefetch.h"
#include "cpu/kernels/unpack.h"

namespace qwenrt::cpu {
namespace {

template <int Group, int Offset, int Room>
void quantize_chunk(const F32 (&values)[chunk_columns / lanes], Int8Chunk& chunk) {
    // Magnitudes are compared as integers, where a NaN is the largest: it reaches the scale and is not lost.
    I32 magnitudes{};
    for (const F32 vector : values) magnitudes = larger(magnitudes, I32(vector) & 0x7fffffff);
    const auto largest = F32(lane_max(magnitudes));
    constexpr float limit = largest_input_code(Room);
    const F32 inverse = largest > 1e-36F ? limit / largest : F32{};
    chunk.scale = largest[0] / limit;

    QWENRT_UNROLL
    for (int first = 0; first < chunk_columns; first += Group) {
        I32 sums{};
        I32 terms{};
        QWENRT_UNROLL
        for (int column = first; column < first + Group; column += lanes) {
            // Where a value is not finite the scale tells, and the codes must only not overflow their sum.
            const I32 codes = round_to_int(values[column / lanes] * inverse) & (inverse > 0);
            store_int8(codes, chunk.codes + column);
            sums += codes;
            if constexpr (Room > 0) terms += token_terms<Room>(codes, std::make_integer_sequence<int, lanes>());
        }
        if constexpr (Room > 0) chunk.paired_start = -lane_sum(terms + Offset * sums);
        if constexpr (Offset == 0) {
            chunk.sums[first / Group] = chunk.scale * static_cast<float>(lane_sum(sums));
        } else {
            chunk.starts[first / Group] = -Offset * lane_sum(sums);
        }
    }
}

template <int Group, int Offset, int Room>
void prepare_int8(const float* row, const float* norm, float factor, const Inputs& inputs, int token) {
    for (int first = 0; first < inputs.columns; first += chunk_columns) {
        F32 values[chunk_columns / lanes];
        QWENRT_UNROLL
        for (int i = 0; i < chunk_columns / lanes; ++i) values[i] = normalized(row, norm, factor, first + i * lanes);
        quantize_chunk<Group, Offset, Room>(values, *inputs.at<Int8Chunk, chunk_columns>(first, token));
    }
}

// All that a tile needs to know of a type. Types that agree here share their tiles.
struct Coding {
    int bits;         // for Dot
    int stored_bits;  // the type's, or 8 once expanded
    bool has_levels;  // that are still to be looked up
    int group;
    bool has_minimum;  // or else an offset
    bool is_paired = false;
    bool is_centred = false;  // signed, with the offset taken off
};

struct Int8Product {
    I32 levels;
    const std::byte* codes;
    const UnpackedSlab* scales;
    int chunks;
    const Int8Chunk* inputs;  // [tokens][slab_chunks]
    float* sums;              // [tokens][strip_rows]
};

// Prefetches as many bytes of weights as a tile is about to read at `now`.
template <std::size_t Bytes>
[[gnu::always_inline]] inline void request_ahead(const std::byte* now) {
    if (wants_several_streams) return prefetch_across_pages<Bytes>(now);
    prefetch<Bytes>(now + 2 * prefetch_distance);
}

// The integer sums of one group of a chunk, for tile_rows rows.
template <Coding Code, int Tokens>
[[gnu::always_inline]] inline void sum_group(const Int8Product& product, int chunk, int group, int row,
                                             Dot<Code.bits> (&dots)[Tokens][tile_vectors]) {
    constexpr int steps = Code.group / 4;
    const std::byte* codes =
        product.codes + chunk * (Code.is_paired ? paired_chunk_bytes : chunk_bytes(Code.stored_bits));
    const Int8Chunk* inputs = product.inputs + chunk;
    constexpr bool has_start = !Code.has_minimum && !Code.is_centred && !Dot<Code.bits>::removes_offset;
    QWENRT_UNROLL
    for (int token = 0; token < Tokens; ++token) {
        const Int8Chunk& own = inputs[token * slab_chunks];
        const I32 start = splat(Code.is_paired ? own.paired_start : has_start ? own.starts[group] : 0);
        QWENRT_UNROLL
        for (int i = 0; i < tile_vectors; ++i)
            dots[token][i].start(Code.is_paired ? start + load_words(codes + chunk_bytes(8), row + i * lanes) : start);
    }
    QWENRT_UNROLL
    for (int step = group * steps; step < (group + 1) * steps; ++step) {
        if (Code.is_paired && starts_pair(step - 1)) continue;
        const int partner = Code.is_paired && starts_pair(step) ? step + 1 : step;
        I32 own[tile_vectors], other[tile_vectors];
        QWENRT_UNROLL
        for (int i = 0; i < tile_vectors; ++i) {
            own[i] = load_codes<Code.stored_bits, Code.has_levels>(codes, step, row + i * lanes, product.levels);
            other[i] = load_codes<Code.stored_bits, Code.has_levels>(codes, partner, row + i * lanes, product.levels);
        }
        QWENRT_UNROLL
        for (int token = 0; token < Tokens; ++token) {
            const I32 four = step_inputs(inputs[token * slab_chunks].codes, step);
            const I32 next = step_inputs(inputs[token * slab_chunks].codes, partner);
            QWENRT_UNROLL
            for (int i = 0; i < tile_vectors; ++i) {
                if (partner == step) {
                    dots[token][i].add(step, own[i], four);
                } else {
                    dots[token][i].add(step, add_bytes(four, other[i]), add_bytes(next, own[i]));
                }
            }
        }
    }
}

// The rows that a tile takes through all of a slab's chunks. With 32 registers, those of one tile keep their sums
// there.
constexpr int pass_rows = has_sdot ? tile_rows : strip_rows;

// One chunk, for tile_rows rows. Its groups share the inputs' scale, so they are added up first.
template <Coding Code, int Tokens>
[[gnu::always_inline]] inline void add_chunk(const Int8Product& product, int chunk, int row, float* sums) {
    constexpr int groups = chunk_columns / Code.group;
    const Int8Chunk* inputs = product.inputs + chunk;
    F32 scaled[Tokens][tile_vectors];
    QWENRT_UNROLL
    for (int group = 0; group < groups; ++group) {
        Dot<Code.bits> dots[Tokens][tile_vectors];
        sum_group<Code, Tokens>(product, chunk, group, row, dots);
        const float* scales = &product.scales->scales[chunk * groups + group][row];
        const float* minimums = &product.scales->minimums[chunk * groups + group][row];
        const F32 scale[] = {load<F32>(scales), load<F32>(scales + lanes)};
        const F32 minimum[] = {load<F32>(minimums), load<F32>(minimums + lanes)};
        QWENRT_UNROLL
        for (int token = 0; token < Tokens; ++token) {
            const F32 input_scale = splat(inputs[token * slab_chunks].scale);
            const F32 input_sum = Code.has_minimum ? splat(inputs[token * slab_chunks].sums[group]) : F32{};
            QWENRT_UNROLL
            for (int i = 0; i < tile_vectors; ++i) {
                const F32 dot = total_of(dots[token][i]);
                F32& so_far = scaled[token][i];
                so_far = group == 0 ? dot * scale[i] : multiply_add(dot, scale[i], so_far);
                float* place = sums + token * pass_rows + i * lanes;
                auto sum = load<F32>(place);
                if constexpr (Code.has_minimum) sum = multiply_add(minimum[i], input_sum, sum);
                if (group + 1 == groups) sum = multiply_add(so_far, input_scale, sum);
                store(sum, place);
            }
        }
    }
}

// `Streams` is for a tile that may be the first to read the slab from memory.
template <Coding Code, int Tokens, bool Streams>
[[gnu::noinline]] void int8_tile(const Int8Product& shared) {
    constexpr int passes = strip_rows / pass_rows;
    // Copies that no store can alias. The sums then stay in registers, if the tile is as wide as a pass.
    const Int8Product product = shared;
    F32 held[Tokens * tile_vectors];
    for (int pass = 0; pass < passes; ++pass) {
        const int first = pass * pass_rows;
        const auto place = [&](int i) {
            return product.sums + i / tile_vectors * strip_rows + first + i % tile_vectors * lanes;
        };
        float* sums = product.sums;
        if constexpr (tile_rows == pass_rows) {
            QWENRT_UNROLL
            for (int i = 0; i < Tokens * tile_vectors; ++i) held[i] = load<F32>(place(i));
            sums = reinterpret_cast<float*>(held);
        }
        for (int chunk = 0; chunk < product.chunks; ++chunk) {
            const int turn = pass * product.chunks + chunk;
            if constexpr (Streams) {
                constexpr std::size_t bytes = chunk_bytes(Code.stored_bits) / passes;
                request_ahead<bytes>(product.codes + turn * bytes);
            } else {
                const Int8Chunk* next_tile = product.inputs + Tokens * slab_chunks;
                prefetch<Tokens * sizeof(Int8Chunk) / passes>(next_tile + Tokens * turn / passes);
            }
            for (int row = 0; row < pass_rows; row += tile_rows)
                add_chunk<Code, Tokens>(product, chunk, first + row, sums + row);
        }
        if constexpr (tile_rows == pass_rows) {
            QWENRT_UNROLL
            for (int i = 0; i < Tokens * tile_vectors; ++i) store(held[i], place(i));
        }
    }
}

// For 1 to `Most` tokens, unpacking codes in registers.
template <Coding Code, int Most = packed_tile_tokens>
void packed_tile(const Int8Product& product, int tokens) {
    if constexpr (Most > 1) {
        if (tokens < Most) return packed_tile<Code, Most - 1>(product, tokens);
    }
    int8_tile<Code, Most, true>(product);
}

template <TensorType Type>
void multiply_quantized(const std::byte* strip, const Inputs& inputs, int first_token, int tokens, float* sums) {
    constexpr TypeTraits type = traits(Type);
    constexpr Coding packed{dot_bits(type), type.bits, type.has_levels(), type.group, type.has_minimum};
    constexpr int centre = has_sdot ? code_offset<Type> : 0;
    constexpr Coding expanded{has_sdot ? 7 : dot_bits(type), 8, false, type.group, type.has_minimum, false, has_sdot};
    // Two groups in a chunk keep a third sum in the registers.
    constexpr int tile_tokens = type.group == 16 ? std::min(int8_tile_tokens, 5) : int8_tile_tokens;
    constexpr int room = pair_room(type);
    constexpr Coding paired = room > 0 ? Coding{8, 8, false, type.group, type.has_minimum, true} : expanded;
    const bool pairs = room > 0 && has_spare_adders;
    const auto expand =
        pairs ? expand_pairs<type.bits, type.has_levels(), room> : expand_codes<type.bits, type.has_levels(), centre>;
    const auto full_tile = pairs ? int8_tile<paired, tile_tokens, false> : int8_tile<expanded, tile_tokens, false>;
    // The first tile takes the remainder and pulls the slab in. The others are full, and share codes expanded once.
    const int first_tile = tokens - round_up(std::max(0, tokens - packed_tile_tokens), tile_tokens);
    constexpr int slab_lines = strip_bytes(Type, slab_columns) / 64;
    const int tile_lines = slab_lines / std::max(1, (tokens - first_tile) / tile_tokens);
    const I32 levels = load_table(&traits(Type).levels);
    UnpackedSlab scales;
    alignas(64) std::byte bytes[slab_chunks * paired_chunk_bytes];

    for (int column = 0; column < inputs.columns; column += slab_columns) {
        const int chunks = std::min(slab_columns, inputs.columns - column) / chunk_columns;
        if constexpr (type.has_grid()) {
            prefetch<strip_bytes(Type, slab_columns)>(strip + prefetch_distance);
        } else {
            request_ahead<slab_columns / type.block * header_bytes(type)>(strip);
        }
        const std::byte* codes = unpack_slab<Type>(strip, chunks, scales);
        const auto* slab_inputs = inputs.at<Int8Chunk, chunk_columns>(column, first_token);
        strip += strip_bytes(Type, chunks * chunk_columns);
        packed_tile<packed>({levels, codes, &scales, chunks, slab_inputs, sums}, first_tile);

        if ((type.bits != 8 || has_sdot) && tokens > first_tile) {
            expand(codes, chunks, levels, bytes);
            codes = bytes;
        }
        // Memory would idle during these tiles, so they take turns to request what the next first tile would wait for.
        const std::byte* upcoming = strip + 2 * prefetch_distance;
        for (int token = first_tile; token < tokens; token += tile_tokens) {
            for (int line = 0; line < tile_lines; ++line, upcoming += 64) prefetch<64, Cache::l2>(upcoming);
            full_tile({levels, codes, &scales, chunks, slab_inputs + token * slab_chunks, sums + token * strip_rows});
        }
    }
}

}  // namespace
}  // namespace qwenrt::cpu
