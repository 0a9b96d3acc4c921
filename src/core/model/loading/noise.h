// Inputs for the start-up check, which are the same for each backend.
#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor/tensor.h"

namespace qwenrt {

// Within `spread` of `mean`.
std::vector<float> noise_vector(int length, std::uint32_t seed, float mean, float spread);
// Weights of about 0.1 around 0.
MatrixSource noise_matrix(const MatrixShape& shape, std::uint32_t seed);

}  // namespace qwenrt
