#pragma once

#include <cstddef>

#include "core/tensor/tensor.h"

namespace qwenrt::cpu {

// Turns strip_rows rows, as a file stores them, into the strip that layout.h describes.
void pack_strip(TensorType type, int columns, const std::byte* rows, std::byte* strip);

}  // namespace qwenrt::cpu
