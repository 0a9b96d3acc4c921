#include "cuda/packed_matrix.h"

#include <array>

#include "core/tensor/grids.h"

namespace qwenrt::cuda {
namespace {

std::array<int, plane::count> plane_row_bytes(const MatrixShape& shape) {
    const TypeTraits& type = traits(shape.type);
    const int all = static_cast<int>(shape.row_bytes());
    if (!type.quantized()) return {all, 0, 0, 0};
    if (!type.has_integers()) return {shape.columns, 0, all - shape.columns, 0};
    if (type.has_grid()) {
        const int indices = shape.columns / 8 * grid_of(shape.type).index_words;
        const int scales = shape.columns / type.block * 2;
        return {indices, all - indices - scales, scales, 0};
    }
    const int codes = shape.columns / 8 * top_bits(type.bits);
    const int more_codes = shape.columns / 8 * type.bits - codes;
    const int group_scales = has_group_bytes(type) ? shape.columns / type.group : 0;
    return {codes, more_codes, all - codes - more_codes - group_scales, group_scales};
}

}  // namespace

PackedMatrix lay_out(const MatrixShape& shape, std::byte* memory) {
    PackedMatrix matrix{.type = shape.type, .rows = shape.rows, .columns = shape.columns};
    const auto row_bytes = plane_row_bytes(shape);
    for (int index = 0; index < plane::count; ++index) {
        matrix.planes[index] = {memory, row_bytes[index]};
        memory += static_cast<std::size_t>(shape.rows) * row_bytes[index];
    }
    return matrix;
}

}  // namespace qwenrt::cuda
