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

// Within each head, stored rows 2i and 2i + 1 become rows i and i + head_size / 2.
MatrixSource unpaired(const MatrixSource& source, int head_size);

MatrixSource row_range(const MatrixSource& source, int first, int rows);
// As F32.
MatrixSource every_nth_column(const MatrixSource& source, int first, int n);
// As F32. The first read brings the whole source into memory, where it stays.
MatrixSource transposed(const MatrixSource& source);

// Of values that are in memory, row after row.
MatrixSource float32_matrix(std::vector<float> values, int columns = 1);

}  // namespace qwenrt
