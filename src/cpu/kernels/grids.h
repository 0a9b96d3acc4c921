// Turns a slab of a grid type into 4-bit codes, in three passes that each keep one kind of execution unit busy.
#pragma once

#include "cpu/kernels/vector.h"

namespace qwenrt::cpu {
namespace {

// What lies between the passes.
struct alignas(64) GridPlanes {
    // Two planes for each word of indices: octets 0 and 2, then 1 and 3, in 16 bits each. They become their entries.
    std::uint16_t entries[slab_chunks * 4][2 * strip_rows];
    std::int32_t signs[slab_chunks][strip_rows];
};

// `bits` bits of a block's records, under anything.
template <TensorType Type>
[[gnu::always_inline]] inline U32 record_field(const std::byte* records, int first, int bits, int row) {
    const auto word = [&](int index) {
        const std::byte* plane = records + index * plane_bytes;
        const bool is_half = 32 * (index + 1) > slab_chunks * grid_of(Type).record_bits();
        return U32(is_half ? widened<std::uint16_t>(plane + 2 * row) : load_words(plane, row));
    };
    const U32 low = word(first / 32) >> first % 32;
    return first % 32 + bits > 32 ? low | word(first / 32 + 1) << (32 - first % 32) : low;
}

template <TensorType Type>
[[gnu::always_inline]] inline void split_block(const std::byte* block, int row, GridPlanes& out,
                                               float (*scales)[strip_rows]) {
    constexpr GridFormat grid = grid_of(Type);
    const std::byte* records = block + slab_chunks * grid.index_words * plane_bytes;
    const F32 unit = load_f16(records + grid.record_bits() * strip_rows + 2 * row) * grid.unit;
    QWENRT_UNROLL
    for (int chunk = 0; chunk < slab_chunks; ++chunk) {
        const int first = chunk * grid.record_bits();
        const U32 signs = record_field<Type>(records, first, grid.sign_bits, row) & ~0U >> (32 - grid.sign_bits);
        store(signs * grid.sign_factor() ^ (signs << 4 & grid.parity_mask()), &out.signs[chunk][row]);

        const U32 rest = record_field<Type>(records, first + grid.sign_bits, grid.record_bits() - grid.sign_bits, row);
        QWENRT_UNROLL
        for (int group = 0; group < grid.scales; ++group) {
            const U32 scale = rest >> (grid.all_high_bits() + group * grid.scale_bits) & ((1 << grid.scale_bits) - 1);
            store(multiply_add(to_float(I32(scale)), unit + unit, unit), &scales[chunk * grid.scales + group][row]);
        }
        // In each half, the high bits of its two octets of every word.
        const U32 high_bits = select<0xffff>(rest, rest << (16 - 2 * grid.high_bits));
        QWENRT_UNROLL
        for (int i = 0; i < 2 * grid.index_words; ++i) {
            const auto low = U32(load_words(block + (chunk * grid.index_words + i / 2) * plane_bytes, row));
            const U32 high = high_bits << (8 - (i / 2 * 4 + i % 2) * grid.high_bits);
            store(select<0x00ff00ff>(low >> i % 2 * 8, high) & 0x10001 * (grid.entries() - 1),
                  &out.entries[chunk * 2 * grid.index_words + i][2 * row]);
        }
    }
}

template <int IndexWords>
void join_codes(const GridPlanes& planes, std::byte* codes) {
    for (int chunk = 0; chunk < slab_chunks; ++chunk, codes += chunk_bytes(4)) {
        for (int row = 0; row < strip_rows; row += lanes) {
            const auto signs = load<U32>(&planes.signs[chunk][row]);
            QWENRT_UNROLL
            for (int octet = 0; octet < 2; ++octet) {
                // The low and the high halves of two octets' words.
                auto low = load<U32>(&planes.entries[2 * IndexWords * chunk + octet][2 * row]);
                U32 high = low >> 2;
                if constexpr (IndexWords == 2) {
                    const auto second = load<U32>(&planes.entries[4 * chunk + 2 + octet][2 * row]);
                    high = select<0x0f0f0f0f>(low >> 4, second);
                    low = select<0x0f0f0f0f>(low, second << 4);
                }
                store(select<0x77777777>(select<0xffff>(low, high << 16), signs << (3 - octet)),
                      codes + octet * plane_bytes + 4 * row);
                store(select<0x77777777>(select<0xffff>(low >> 16, high), signs << (1 - octet)),
                      codes + (octet + 2) * plane_bytes + 4 * row);
            }
        }
    }
}

// One by one, since a gather is slower on most processors.
[[gnu::noinline]] inline void replace_indices(const std::uint16_t* entries, std::uint16_t* indices, int count) {
    for (const std::uint16_t* end = indices + count; indices < end; indices += 16) {
        QWENRT_UNROLL
        for (int i = 0; i < 16; i += 2)
            store(entries[indices[i]] | std::uint32_t{entries[indices[i + 1]]} << 16, indices + i);
    }
}

template <TensorType Type>
void unpack_grid(const std::byte* block, float (*scales)[strip_rows], std::byte* codes) {
    constexpr GridFormat grid = grid_of(Type);
    GridPlanes planes;
    for (int row = 0; row < strip_rows; row += lanes) split_block<Type>(block, row, planes, scales);
    const std::uint16_t* entries = &grid_entries[grid.first_entry];
    constexpr int count = strip_rows * slab_columns / 8 * grid.index_words;
    if (!permute_entries(entries, grid.entries(), planes.entries[0], count))
        replace_indices(entries, planes.entries[0], count);
    join_codes<grid.index_words>(planes, codes);
}

}  // namespace
}  // namespace qwenrt::cpu
