// Quantizing matrices as they are read.
#pragma once

#include <future>
#include <vector>

#include "core/tensor/search.h"
#include "core/tensor/tensor.h"

namespace qwenrt {

// How much an error in each column matters: positive numbers around 1, or none.
using Importance = std::shared_future<std::vector<float>>;

// The float matrix `source` in a type that pack_block has. Without `importance`, all columns count alike.
// Reading throws bad_file at a weight that is not finite, or beyond largest_weight.
MatrixSource encoded(const MatrixSource& source, TensorType type, const Importance& importance = {},
                     Search search = searches().back());

}  // namespace qwenrt
