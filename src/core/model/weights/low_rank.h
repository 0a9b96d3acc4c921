// Adding LoRA's products to a matrix as it is read.
#pragma once

#include <optional>
#include <vector>

#include "core/tensor/tensor.h"

namespace qwenrt {

// Adds scale * b * a to a matrix [rows, columns].
struct LowRankUpdate {
    MatrixSource a;  // [rank, columns]
    MatrixSource b;  // [rows, rank]
    float scale = 1;
    std::optional<MatrixSource> magnitude = {};  // DoRA's [rows]: each row of the sum is scaled to this length
};

// An update is often less than a step of the type that the matrix is stored in, so the sum takes a finer one.
TensorType merged_type(const MatrixShape& stored);

// `base` after each update in turn, as F32, F16 or Q8_0. Reading throws bad_file at a sum that `type` cannot hold.
MatrixSource merged(const MatrixSource& base, std::vector<LowRankUpdate> updates, TensorType type);

}  // namespace qwenrt
