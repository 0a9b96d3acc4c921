#pragma once

#include <cstdint>
#include <span>

#include "qwenrt/common.h"

namespace qwenrt {

// A token mask has bit t % 32 of word t / 32 for each row t of the vocabulary.
constexpr int mask_words(int vocabulary_rows) { return (vocabulary_rows + 31) / 32; }
constexpr bool has_token(std::span<const std::uint32_t> mask, Token token) {
    return (mask[token / 32] >> token % 32 & 1) != 0;
}
constexpr void add_token(std::span<std::uint32_t> mask, Token token) { mask[token / 32] |= 1U << token % 32; }
constexpr void remove_token(std::span<std::uint32_t> mask, Token token) { mask[token / 32] &= ~(1U << token % 32); }

}  // namespace qwenrt
