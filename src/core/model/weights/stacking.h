// However a file stores a layer's experts, they become one matrix for each role: see MatrixSource::experts.
#pragma once

#include <string>
#include <vector>

#include "core/tensor/tensor.h"

namespace qwenrt {

// The matrices have one shape. Throws unsupported unless they also have one type, and no column order.
MatrixSource stacked(std::string name, std::vector<MatrixSource> matrices);

// Of a stack in which each expert's gate rows come before its up rows: 0 gives the gates, and 1 the ups.
MatrixSource unfused(const MatrixSource& stack, int half);

}  // namespace qwenrt
