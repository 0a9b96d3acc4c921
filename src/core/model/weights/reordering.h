// Matrices whose rows or columns are another's, in another order. Nothing is read until they are.
#pragma once

#include <vector>

#include "core/tensor/tensor.h"

namespace qwenrt {

// Places in a source, of rows or of columns.
struct Order {
    std::vector<int> places;

    void add(int first, int count);
};

// Row i is the source's row order.places[i].
MatrixSource with_rows(const MatrixSource& source, Order order);
// Likewise for columns, each of which `order` names once. Blocks must stay whole.
MatrixSource with_columns(const MatrixSource& source, Order order);

// The rows of `parts`, which agree in all else, and then zeros up to `rows`.
MatrixSource joined(const std::vector<MatrixSource>& parts, int rows);

}  // namespace qwenrt
