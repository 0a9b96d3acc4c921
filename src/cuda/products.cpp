#include "cuda/products.h"

#include <algorithm>

namespace qwenrt::cuda {
namespace {

bool is_quantized(const PackedMatrix& matrix) { return traits(matrix.type).quantized(); }

bool round_alike(const PackedMatrix& a, const PackedMatrix& b) {
    return a.type == b.type || (is_quantized(a) && is_quantized(b));
}

ProductInput input_of(const DeviceLinear& weights, const RowRange& rows) {
    return {rows.in,
            rows.count,
            weights.columns(),
            weights.norm.data<float>(),
            weights.norm_epsilon,
            weights.column_order.data<int>()};
}

Destination advance(Destination out, int outputs) {
    out.values += outputs;
    if (out.bias != nullptr) out.bias += outputs;
    return out;
}

ProductPart part_of(const DeviceLinear& weights, std::size_t index, const RowRange& rows) {
    Destination out{rows.out, rows.out_stride, weights.bias.data<float>(), Combine::store};
    if (weights.epilogue == Epilogue::swiglu) {
        if (index == 1) out.combine = Combine::gate;
    } else {
        if (weights.epilogue == Epilogue::add) out.combine = Combine::add;
        for (std::size_t earlier = 0; earlier < index; ++earlier) out = advance(out, weights.parts[earlier].rows);
    }
    return {weights.parts[index], out};
}

}  // namespace

RowRange RowRange::slice(int first, int most, int columns) const {
    const std::size_t row = first;
    return {in + row * columns, out + row * out_stride, out_stride, std::min(most, count - first)};
}

void multiply_decode_rows(const Queue& queue, const DeviceLinear& weights, const RowRange& rows) {
    const int at_once =
        max_decode_rows(queue.hardware, weights.columns(), std::ranges::any_of(weights.parts, is_quantized));
    for (int first = 0; first < rows.count; first += at_once) {
        const RowRange some = rows.slice(first, at_once, weights.columns());
        DecodeProduct product{.input = input_of(weights, some), .part_count = static_cast<int>(weights.parts.size())};
        for (int index = 0; index < product.part_count; ++index) product.parts[index] = part_of(weights, index, some);
        launch_decode_product(queue, product);
    }
}

PromptProducts::PromptProducts(const Queue& queue, const ScratchSizes& sizes, bool use_cublas)
    : queue_(queue),
      use_cublas_(use_cublas),
      rounded_(sizes.activations, "rounded activations"),
      factors_(sizes.row_factors, "row factors"),
      products_(sizes.cublas_products, "cuBLAS's products"),
      blas_(queue, sizes.cublas_workspace) {}

void PromptProducts::multiply(const DeviceLinear& weights, const RowRange& rows) {
    const bool has_float32 =
        std::ranges::any_of(weights.parts, [](const PackedMatrix& part) { return part.type == TensorType::f32; });
    const int at_once = static_cast<int>(rounded_.bytes() / weights.columns() / (has_float32 ? 4 : 2));
    for (int first = 0; first < rows.count; first += at_once) {
        const RowRange some = rows.slice(first, at_once, weights.columns());
        const RoundedRows rounded{rounded_.data(), factors_.data<float>(), some.count, weights.columns()};
        for (std::size_t index = 0; index < weights.parts.size(); ++index) {
            if (index == 0 || !round_alike(weights.parts[index - 1], weights.parts[index])) {
                launch_round_rows(queue_, input_of(weights, some), weights.parts[index].type, rounded);
            }
            multiply_part(rounded, part_of(weights, index, some));
        }
    }
}

void PromptProducts::multiply_part(const RoundedRows& input, const ProductPart& part) {
    if (!use_cublas_ || !blas_.multiplies(part.weights.type)) {
        launch_prompt_product(queue_, input, part);
        return;
    }
    for (int first = 0; first < part.weights.rows; first += cublas_outputs) {
        const int outputs = std::min(cublas_outputs, part.weights.rows - first);
        blas_.multiply(input, part.weights, first, outputs, products_.data<float>());
        launch_finish_products(queue_, input, products_.data<float>(), outputs, advance(part.out, first));
    }
}

}  // namespace qwenrt::cuda
