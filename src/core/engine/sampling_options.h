#pragma once

#include "qwenrt/model.h"

namespace qwenrt {

// Fills the empty fields of `wanted` from `recommended`, and an empty seed at random. Throws invalid_argument.
Sampling resolve_sampling(const Sampling& wanted, const Sampling& recommended);

}  // namespace qwenrt
