// Winograd's inner product, which trades a multiplication for two additions. For two columns a and b,
//   (x[a] + w[b]) * (x[b] + w[a]) = x[a] * w[a] + x[b] * w[b] + x[a] * x[b] + w[a] * w[b],
// where the last two terms belong to the token and to the row, and are found once. The sums are the same integers.
//
// It is for cores with adders beside their multipliers. Half of a chunk's steps are paired, which keeps both busy.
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
constexpr bool starts_pair(int step) { return step % 4 == 2; }

// Expanded codes, and then a plane of the rows' terms, negated.
constexpr std::size_t paired_chunk_bytes = chunk_bytes(8) + plane_bytes;

// Dot multiplies unsigned by signed bytes, so w[b] is raised by the largest input, and w[a] is lowered by the room.
template <int Bits, bool HasLevels, int Room>
void expand_pairs(const std::byte* codes, int chunks, I32 levels, std::byte* expanded) {
    for (int chunk = 0; chunk < chunks; ++chunk, codes += chunk_bytes(Bits), expanded += paired_chunk_bytes) {
        for (int row = 0; row < strip_rows; row += lanes) {
            Dot<8> term{};
            QWENRT_UNROLL
            for (int step = 0; step < chunk_steps; step += 2) {
                I32 a = load_codes<Bits, HasLevels>(codes, step, row, levels);
                I32 b = load_codes<Bits, HasLevels>(codes, step + 1, row, levels);
                if (starts_pair(step)) {
                    a = add_bytes(a, ~splat(0x01010101 * (Room - 1)));
                    b += 0x01010101 * largest_input_code(Room);
                    term.add(step, b, a);
                }
                store(a, expanded + step * plane_bytes + 4 * row);
                store(b, expanded + (step + 1) * plane_bytes + 4 * row);
            }
            store(-term.sum, expanded + chunk_bytes(8) + 4 * row);
        }
    }
}

// A vector's share of the token's term. `codes` begin with a chunk's step 0 or 4.
template <int Room, int... Lane>
inline I32 token_terms(I32 codes, std::integer_sequence<int, Lane...> all) {
    const I32 partners = swap_lanes<4>(codes, all);
    return ((codes + largest_input_code(Room)) * partners - Room * codes) & I32{-int{starts_pair(Lane / 4)}...};
}

}  // namespace
}  // namespace qwenrt::cpu
