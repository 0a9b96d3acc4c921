#include "core/model/weights/stacking.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/base/fail.h"

namespace qwenrt {
namespace {

// `read(expert, first_row, count, out)` reads from one expert's matrix, whose shape is `each`.
template <class Read>
MatrixSource stack_of(std::string name, int experts, MatrixShape each, Read read) {
    const auto read_rows = [each, read](int first_row, int count, std::byte* out) {
        for (int row = first_row, run = 0; row < first_row + count; row += run, out += run * each.row_bytes()) {
            run = std::min(each.rows - row % each.rows, first_row + count - row);
            read(row / each.rows, row % each.rows, run, out);
        }
    };
    return {std::move(name), {each.type, experts * each.rows, each.columns}, read_rows, {}, experts};
}

}  // namespace

MatrixSource stacked(std::string name, std::vector<MatrixSource> matrices) {
    // Sources are copied freely, and a model may have tens of thousands of these.
    const auto all = std::make_shared<const std::vector<MatrixSource>>(std::move(matrices));
    const MatrixSource& first = all->front();
    for (const MatrixSource& matrix : *all) {
        if (!matrix.column_order.empty()) {
            fail(ErrorCode::unsupported,
                 "tensor {} was quantized with desc_act, which qwenrt lacks for experts; use a copy of the model "
                 "without it, or a GGUF file",
                 matrix.name);
        }
        if (matrix.shape.type != first.shape.type) {
            fail(ErrorCode::unsupported,
                 "tensor {} is {} and {} is {}, but qwenrt needs one type for a layer's experts", first.name,
                 traits(first.shape.type).name, matrix.name, traits(matrix.shape.type).name);
        }
    }
    return stack_of(std::move(name), static_cast<int>(all->size()), first.shape,
                    [all](int index, int row, int count, std::byte* out) { (*all)[index].read_rows(row, count, out); });
}

MatrixSource unfused(const MatrixSource& stack, int half) {
    const MatrixShape each{stack.shape.type, stack.shape.rows / stack.experts / 2, stack.shape.columns};
    return stack_of(fmt::format("{} ({})", stack.name, half == 0 ? "gates" : "ups"), stack.experts, each,
                    [stack, half, rows = each.rows](int index, int row, int count, std::byte* out) {
                        stack.read_rows((2 * index + half) * rows + row, count, out);
                    });
}

}  // namespace qwenrt
