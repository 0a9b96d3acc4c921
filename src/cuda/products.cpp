#include "cuda/products.h"

#include <algorithm>

namespace qwenrt::cuda {
namespace {

bool has_integers(const PackedMatrix& matrix) { return traits(matrix.type).has_integers(); }

bool round_alike(const PackedMatrix& a, const PackedMatrix& b) {
    return a.type == b.type || (has_integers(a) && has_integers(b));
}

Destination advance(Destination out, int outputs) {
    out.values += outputs;
    if (out.bias != nullptr) out.bias += outputs;
    return out;
}

}  // namespace

Product Product::slice(int first, int most) const {
    const std::size_t row = first;
    return {weights,
            matrices,
            in + row * weights.columns(),
            out + row * out_stride,
            out_stride,
            std::min(most, rows - first)};
}

ProductInput Product::input() const {
    return {in,
            rows,
            weights.columns(),
            weights.norm.data<float>(),
            weights.norm_epsilon,
            weights.column_order.data<int>(),
            slot_rows};
}

Destination Product::destination(int outputs) const {
    if (weights.epilogue == Epilogue::swiglu)
        return {out, out_stride, nullptr, outputs == 0 ? Combine::store : Combine::gate};
    const Combine combine = weights.epilogue == Epilogue::add ? Combine::add : Combine::store;
    return advance({out, out_stride, weights.bias.data<float>(), combine}, outputs);
}

void multiply_decode_rows(const Queue& queue, const Product& product) {
    const std::vector<PackedMatrix>& planes = product.matrices.planes;
    const auto launch = [&](const Product& some) {
        DecodeProduct launched{.input = some.input(), .groups = some.groups};
        for (int outputs = 0; const PackedMatrix& matrix : planes) {
            launched.parts[launched.part_count++] = {matrix, some.destination(outputs)};
            outputs += matrix.rows;
        }
        launch_decode_product(queue, launched);
    };
    if (product.groups.list != nullptr) return launch(product);
    const int at_once =
        max_decode_rows(queue.hardware, product.weights.columns(), std::ranges::any_of(planes, has_integers));
    for (int first = 0; first < product.rows; first += at_once) launch(product.slice(first, at_once));
}

PromptProducts::PromptProducts(const Queue& queue, const ScratchSizes& sizes, std::byte* work, Blas& blas)
    : queue_(queue),
      rounded_(work, sizes.rounded_rows),
      factors_(reinterpret_cast<float*>(work + sizes.rounded_rows)),
      products_(reinterpret_cast<float*>(work + sizes.rounded_rows + sizes.row_factors)),
      blas_(blas) {}

void PromptProducts::multiply(const Product& product) {
    const int columns = product.weights.columns();
    const bool has_float32 = std::ranges::count(product.weights.parts, TensorType::f32, &MatrixShape::type) > 0;
    const int at_once = static_cast<int>(rounded_.size() / columns / (has_float32 ? 4 : 2));
    for (int first = 0; first < product.rows; first += at_once) {
        const Product some = product.slice(first, at_once);
        const RoundedRows rounded{rounded_.data(), factors_, some.rows, columns};
        product.matrices.planes.empty() ? multiply_tiles(some, rounded) : multiply_planes(some, rounded);
    }
}

void PromptProducts::multiply_planes(const Product& product, const RoundedRows& rounded) {
    const PackedMatrix* previous = nullptr;
    for (int outputs = 0; const PackedMatrix& matrix : product.matrices.planes) {
        if (previous == nullptr || !round_alike(*previous, matrix))
            launch_round_rows(queue_, product.input(), matrix.type, rounded);
        multiply_part(rounded, {matrix, product.destination(outputs)}, product.groups);
        outputs += matrix.rows;
        previous = &matrix;
    }
}

void PromptProducts::multiply_part(const RoundedRows& input, const ProductPart& part, const ExpertGroups& groups) {
    if (groups.list != nullptr || !blas_.multiplies(part.weights.type))
        return launch_prompt_product(queue_, input, part, groups);
    const PackedMatrix::Plane& values = part.weights.planes[plane::codes];
    for (int first = 0; first < part.weights.rows; first += cublas_outputs) {
        const int outputs = std::min(cublas_outputs, part.weights.rows - first);
        blas_.multiply({.shape = {part.weights.type, outputs, input.columns},
                        .weights = values.data + static_cast<std::size_t>(first) * values.row_bytes,
                        .inputs = input.values,
                        .tokens = input.rows,
                        .out = products_,
                        .out_stride = outputs});
        launch_finish_products(queue_, input, products_, outputs, advance(part.out, first));
    }
}

void PromptProducts::multiply_tiles(const Product& product, const RoundedRows& rounded) const {
    launch_round_rows(queue_, product.input(), product.weights.parts.front().type, rounded);
    for (int outputs = 0; const TiledMatrix& matrix : product.matrices.tiles) {
        launch_prompt_product(queue_, rounded, matrix, false, product.destination(outputs));
        outputs += matrix.rows;
        if (matrix.form == TileForm::gated)
            launch_prompt_product(queue_, rounded, matrix, true, product.destination(outputs));
    }
}

}  // namespace qwenrt::cuda
