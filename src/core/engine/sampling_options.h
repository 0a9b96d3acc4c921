#pragma once

#include "qwenrt/engine.h"

namespace qwenrt {

// Fills the empty fields of `wanted` from `recommended`, and an empty seed at random. Throws invalid_argument.
Sampling resolve_sampling(const Sampling& wanted, const Sampling& recommended);

inline constexpr std::size_t longest_dry_breaker = 64;  // bytes

// Throws likewise.
void check_dry(const DryOptions& dry);

}  // namespace qwenrt
