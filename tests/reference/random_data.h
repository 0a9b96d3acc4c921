// Seeded inputs and valid weights of every type.
#pragma once

#include <cstddef>
#include <random>
#include <vector>

#include "core/backend/backend.h"

namespace qwenrt::reference {

using Random = std::mt19937_64;

std::vector<float> random_floats(Random& random, std::size_t count, float deviation = 1, float mean = 0);

// Rows of the type's blocks, with any codes, and scales that keep a product about as large as its input.
std::vector<std::byte> random_rows(Random& random, const MatrixShape& shape);

MatrixSource random_matrix(Random& random, const MatrixShape& shape);

// The same, but some rows hold only the largest or smallest codes, and some have zero, subnormal or huge scales.
MatrixSource extreme_matrix(Random& random, const MatrixShape& shape);

// Among ordinary rows: one with outliers, a zero one, constant ones, a tiny one, and one with zero blocks.
std::vector<float> extreme_activations(Random& random, int rows, int columns);

Rope make_rope(int head_size, float magnitude = 1);

}  // namespace qwenrt::reference
