// Winograd's inner product, which trades a multiplication for two additions. For two columns a and b,
//   (x[a] + w[b]) * (x[b] + w[a]) = x[a] * w[a] + x[b] * w[b] + x[a] * x[b] + w[a] * w[b],
// where the last two terms belong to the token and to the row, and are found once. The sums are the same integers.
//
// It is for cores with adders beside their multipliers. Six of a chunk's eight steps are paired, which keeps both busy.
// A sum starts at `rounder` less the token's term, and the row's term at `rounder`. Both are then floats, and one
// subtraction takes off the row's term in place of the conversion.
#pragma once

#include "cpu/kernels/unpack.h"

namespace qwenrt::cpu {
namespace {

// The sums must fit bytes, so the inputs give up half of the codes' range at each end.
constexpr int pair_room(const TypeTraits& type) {
    return may_pair_columns && type.group == chunk_columns && value_bits(type) <= 5 ? 1 << (value_bits(type) - 1) : 0;
}

constexpr int largest_input_code(int room) { return room > 0 ? 128 - room : 127; }

// Its partner is the next one.
constexpr bool starts_pair(int step) { return step % 2 == 0 && step != 2; }

// The single steps go between the pairs, which spreads the additions.
constexpr int paired_order[] = {0, 2, 4, 3, 6};

// Expanded codes, and then a plane of the rows' terms.
constexpr std::size_t paired_chunk_bytes = chunk_bytes(8) + plane_bytes;

// Dot multiplies unsigned by signed bytes, so w[b] is raised by the largest input, and w[a] is lowered by the room.
template <int Room>
[[gnu::always_inline]] inline void pair_codes(I32& a, I32& b, Dot<8>& row_term) {
    a = add_bytes(a, ~splat(0x01010101 * (Room - 1)));
    b = add_bytes(b, splat(0x01010101 * largest_input_code(Room)));
    row_term.add(0, b, a);
}

template <int Bits, bool HasLevels, int Room>
void expand_pairs(const std::byte* codes, int chunks, I32 levels, std::byte* expanded) {
    for (int chunk = 0; chunk < chunks; ++chunk, codes += chunk_bytes(Bits), expanded += paired_chunk_bytes) {
        for (int row = 0; row < strip_rows; row += lanes) {
            Dot<8> term;
            term.start(I32(splat(rounder)));
            QWENRT_UNROLL
            for (int step = 0; step < chunk_steps; step += 2) {
                I32 a = load_codes<Bits, HasLevels>(codes, step, row, levels);
                I32 b = load_codes<Bits, HasLevels>(codes, step + 1, row, levels);
                if (starts_pair(step)) pair_codes<Room>(a, b, term);
                store(a, expanded + step * plane_bytes + 4 * row);
                store(b, expanded + (step + 1) * plane_bytes + 4 * row);
            }
            store(term.sum, expanded + chunk_bytes(8) + 4 * row);
        }
    }
}

// The share of the token's term that the vector of codes at `column` has.
template <int Room>
[[gnu::always_inline]] inline I32 token_terms(I32 codes, int column) {
    I32 is_first;
    QWENRT_UNROLL
    for (int lane = 0; lane < lanes; ++lane) is_first[lane] = -int{starts_pair((column + lane) / 4)};
    return ((codes + largest_input_code(Room)) * swap_lanes<4>(codes) - Room * codes) & is_first;
}

}  // namespace
}  // namespace qwenrt::cpu
