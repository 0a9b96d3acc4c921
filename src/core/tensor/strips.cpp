#include "core/tensor/strips.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <utility>

#include "core/tensor/block_readers.h"
#include "core/tensor/grids.h"
#include "core/tensor/quant_blocks.h"

namespace qwenrt {
namespace {

// One row's entry in the plane, or half plane, at `planes`.
template <class Word>
void put(std::byte* planes, int plane, int row, Word word) {
    std::memcpy(planes + (plane * strip_rows + row) * sizeof word, &word, sizeof word);
}

template <class Word>
void pack_floats(std::size_t row_bytes, const std::byte* __restrict rows, std::byte* __restrict strip) {
    // Several words of a row at a time, which the compiler transposes in vectors.
    constexpr int together = 8;
    for (std::size_t offset = 0; offset < row_bytes; offset += together * sizeof(Word)) {
        for (int row = 0; row < strip_rows; ++row) {
            const auto words = block_readers::load<std::array<Word, together>>(rows + row * row_bytes + offset);
            for (int plane = 0; plane < together; ++plane) put(strip + strip_rows * offset, plane, row, words[plane]);
        }
    }
}

// Calls pack(block, row, place) for each block of each row. Blocks of one column share a place.
template <class Pack>
void pack_blocks(const TypeTraits& type, std::size_t row_bytes, const std::byte* rows, std::byte* strip, Pack pack) {
    for (std::size_t offset = 0; offset < row_bytes; offset += type.block_bytes) {
        for (int row = 0; row < strip_rows; ++row)
            pack(rows + row * row_bytes + offset, row, strip + strip_rows * offset);
    }
}

void pack_fp8(const std::byte* stored, int row, std::byte* place) {
    std::memcpy(place + row * sizeof(float), stored, sizeof(float));
    for (int pair = 0; pair < traits(TensorType::fp8).block / 2; ++pair)
        std::memcpy(place + plane_bytes + pair * half_plane_bytes + 2 * row, stored + sizeof(float) + 2 * pair, 2);
}

void pack_grid(TensorType type, const std::byte* stored, int row, std::byte* place) {
    const GridFormat& grid = grid_of(type);
    const GridBlock block = read_grid_block(type, stored);
    int plane = 0;
    for (const GridChunk& chunk : block.chunks) {
        for (int word = 0; word < grid.index_words; ++word) put(place, plane++, row, chunk.indices[word]);
    }
    std::uint64_t pending = 0;
    int bits = 0;
    for (const GridChunk& chunk : block.chunks) {
        pending |= chunk.record << bits;
        std::uint64_t overflow = chunk.record >> 1 >> (63 - bits);
        for (bits += grid.record_bits(); bits >= 32; bits -= 32) {
            put(place, plane++, row, static_cast<std::uint32_t>(pending));
            pending = pending >> 32 | std::exchange(overflow, 0) << 32;
        }
    }
    if (bits > 0) put(place, 2 * plane, row, static_cast<std::uint16_t>(pending));
    put(place, traits(type).block_bytes / 2 - 1, row, block.scale);
}

// Five to a word. The last of sixteen goes on top of the three words.
std::array<std::uint32_t, 4> six_bit_words(const TypeTraits& type, const QuantBlock& block) {
    const auto number = [&](int index) -> std::uint32_t {
        if (index < 8 || type.group == 16) return block.group_scales[index] & 63;
        return type.has_minimum ? block.group_minimums[index - 8] : 0;
    };
    std::array<std::uint32_t, 4> words{};
#pragma GCC unroll 15
    for (int index = 0; index < 15; ++index) words[index / 5] |= number(index) << (index % 5 * 6);
    for (int word = 0; word < 3; ++word) words[word] |= number(15) >> (2 * word) << 30;
    return words;
}

void pack_header(const TypeTraits& type, const QuantBlock& block, int row, std::byte* header) {
    put(header, 0, row, block.scale);
    if (type.has_zero_point()) return put(header, 1, row, negated_zero_point(type, block));
    if (type.has_minimum) put(header, 1, row, block.minimum);
    if (type.group_bits == 0) return;

    std::array<std::uint32_t, 4> words{};
    if (type.group_bits == 6) {
        words = six_bit_words(type, block);
    } else {
        std::array<std::int8_t, 16> bytes = block.group_scales;
        for (int group = 0; type.has_minimum && group < 16; ++group) {
            bytes[group] = static_cast<std::int8_t>(bytes[group] | block.group_minimums[group] << 4);
        }
        std::memcpy(words.data(), bytes.data(), sizeof words);
    }
    std::byte* planes = header + (type.has_minimum ? 2 : 1) * half_plane_bytes;
    if (type.type == TensorType::iq4_xs) {
        put(planes, 0, row, words[0] | words[1] >> 16 << 30);
        put(planes + plane_bytes, 0, row % 16 * 2 + row / 16, static_cast<std::uint16_t>(words[1]));
        return;
    }
    for (int plane = 0; plane < (type.group_bits == 6 ? 3 : 4); ++plane) put(planes, plane, row, words[plane]);
}

// Writes the planes of a chunk that hold `Bits` bits of each code, from bit `Shift` up.
template <int Bits, int Shift>
void pack_fields(const std::uint8_t* codes, int row, std::byte* planes) {
    // Even steps gather in the low halves, and odd steps in the high ones.
    std::array<std::uint64_t, Bits> words{};
#pragma GCC unroll 4
    for (int step = 0; step < chunk_steps; step += 2)
        words[step * Bits / 8] |= block_readers::fields(codes + 4 * step, Shift, Bits) << step * Bits % 8;
#pragma GCC unroll 4
    for (int plane = 0; plane < Bits; ++plane)
        put(planes, plane, row, static_cast<std::uint32_t>(words[plane] | words[plane] >> (32 - Bits)));
}

template <int Bits>
void pack_chunk(const std::uint8_t* codes, int row, std::byte* chunk) {
    if constexpr (Bits == 8) {
        for (int step = 0; step < chunk_steps; ++step)
            put(chunk, step, row, block_readers::load<std::uint32_t>(codes + 4 * step));
    } else {
        constexpr int low = low_bits(Bits);
        pack_fields<low, 0>(codes, row, chunk);
        if constexpr (Bits > low) pack_fields<Bits - low, low>(codes, row, chunk + low * plane_bytes);
    }
}

// Flattened, a block goes from the file's layout to ours in registers.
template <TensorType Type>
[[gnu::flatten]] void pack_quantized(int columns, const std::byte* __restrict rows, std::byte* __restrict strip) {
    static constexpr TypeTraits type = traits(Type);
    const std::size_t row_bytes = MatrixShape{type.type, 1, columns}.row_bytes();
    constexpr int block_chunks = type.block / chunk_columns;
    for (int first = 0; first < columns; first += slab_columns) {
        const int blocks = std::min(slab_columns, columns - first) / type.block;
        std::byte* codes = strip + blocks * header_bytes(type);
        for (int index = 0; index < blocks; ++index) {
            for (int row = 0; row < strip_rows; ++row) {
                // The hardware foresees neither the rows' next blocks, nor stores that go to every plane in turn.
                for (int offset = 0; type.block == slab_columns && offset < type.block_bytes; offset += 64) {
                    __builtin_prefetch(rows + row * row_bytes + type.block_bytes + offset);
                    __builtin_prefetch(strip + strip_bytes(Type, slab_columns) + row * type.block_bytes + offset);
                }
                QuantBlock block;
                block_readers::unpack(Type, rows + row * row_bytes, block);
                if (type.type == TensorType::mxfp4) {
                    strip[row] = rows[row * row_bytes];
                } else {
                    pack_header(type, block, row, strip);
                }
#pragma GCC unroll 8
                for (int chunk = 0; chunk < block_chunks; ++chunk) {
                    pack_chunk<type.bits>(&block.codes[chunk * chunk_columns], row,
                                          codes + chunk * chunk_bytes(type.bits));
                }
            }
            rows += type.block_bytes;
            strip += header_bytes(type);
            codes += block_chunks * chunk_bytes(type.bits);
        }
        strip = codes;
    }
}

template <TensorType Type>
void pack_strip(int columns, const std::byte* rows, std::byte* strip) {
    constexpr const TypeTraits& type = traits(Type);
    const std::size_t row_bytes = MatrixShape{Type, 1, columns}.row_bytes();
    if constexpr (!type.quantized()) {
        pack_floats<std::conditional_t<Type == TensorType::f16, std::uint16_t, std::uint32_t>>(row_bytes, rows, strip);
    } else if constexpr (Type == TensorType::fp8) {
        pack_blocks(type, row_bytes, rows, strip, pack_fp8);
    } else if constexpr (type.has_grid()) {
        pack_blocks(type, row_bytes, rows, strip, std::bind_front(pack_grid, Type));
    } else {
        pack_quantized<Type>(columns, rows, strip);
    }
}

template <std::size_t... Type>
constexpr auto all_strip_packers(std::index_sequence<Type...> /*types*/) {
    return std::array{pack_strip<static_cast<TensorType>(Type)>...};
}

constexpr auto strip_packers = all_strip_packers(std::make_index_sequence<tensor_types.size()>());

}  // namespace

void read_strip(const MatrixSource& source, int index, std::vector<std::byte>& rows, std::byte* strip) {
    const MatrixShape& shape = source.shape;
    const int count = std::min(strip_rows, shape.rows - index * strip_rows);
    // Zero bytes decode to zero weights in every type, and so pad the last strip.
    rows.resize(count * shape.row_bytes());
    rows.resize(strip_rows * shape.row_bytes());
    source.read_rows(index * strip_rows, count, rows.data());
    strip_packers[static_cast<std::size_t>(shape.type)](shape.columns, rows.data(), strip);
}

}  // namespace qwenrt
