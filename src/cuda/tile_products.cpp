#include "cuda/tile_products.h"

#include <algorithm>
#include <utility>

namespace qwenrt::cuda {
namespace {

// Of all parts together.
int weight_rows(const DeviceLinear& weights) {
    int rows = 0;
    for (const MatrixShape& part : weights.parts) rows += part.rows;
    return rows;
}

// A gate and its matrix of different types take a launch each, and meet in the floats.
bool takes_turns(const Product& product) {
    return product.weights.epilogue == Epilogue::swiglu && product.matrices.tiles.size() > 1;
}

}  // namespace

TileProducts::TileProducts(const Queue& queue, const ScratchSizes& sizes, std::span<std::byte> work, Blas& blas)
    : queue_(queue), work_(work), expanded_(work.data() + sizes.gate_products), blas_(blas) {}

Route TileProducts::prompt_route(const DeviceLinear& weights, Buffer out, int rows) const {
    if (rows <= most_batch_rows(queue_.hardware)) return Route::tiles;
    if (weights.is_all_quantized()) {
        const bool has_fp8 = std::ranges::count(weights.parts, TensorType::fp8, &MatrixShape::type) > 0;
        if (!queue_.hardware.expands_prompts) return has_fp8 ? Route::tiles : Route::floats;
        // The scratch has no room for an expanded head.
        return out != Buffer::logits && blas_.multiplies(TensorType::bf16) ? Route::cublas : Route::tiles;
    }
    if (weights.has_only(TensorType::bf16) && blas_.multiplies(TensorType::bf16)) return Route::cublas;
    return weights.has_only(TensorType::f16) && blas_.multiplies(TensorType::f16) ? Route::floats : Route::tiles;
}

bool TileProducts::writes_operand(const Product& product, Route route) {
    return route == Route::tiles ? !takes_turns(product)
                                 : route == Route::cublas && product.weights.epilogue == Epilogue::swiglu;
}

void TileProducts::multiply_tiles(const Product& product, const Handover& handover) const {
    if (!handover.has_input) launch_make_operand(queue_, product.input(), handover.input);
    TileProduct launched{.input = handover.input,
                         .tokens = product.rows,
                         .out = product.destination(0),
                         .next = handover.next,
                         .groups = product.groups,
                         .slot_rows = handover.has_input ? product.slot_rows : nullptr};
    if (!handover.needs_floats) launched.out.values = nullptr;
    const auto launch = [&] {
        if (handover.input.operand.interleaved) {
            TiledMatrix& first = launched.parts[0].matrix;
            if (product.groups.list != nullptr) first = split_for_groups(queue_.hardware, first, product.groups);
            launch_tile_product(queue_, launched);
        } else {
            launch_batch_product(queue_, launched,
                                 {reinterpret_cast<float*>(work_.data()), work_.size() / sizeof(float)});
        }
        launched.part_count = 0;
    };
    for (int outputs = 0; const TiledMatrix& matrix : product.matrices.tiles) {
        if (outputs > 0 && takes_turns(product)) {
            launch();
            launched.out = product.destination(std::exchange(outputs, 0));
        } else if (outputs > 0 &&
                   traits(matrix.type).quantized() != traits(launched.parts[0].matrix.type).quantized()) {
            launch();
        }
        launched.parts[launched.part_count++] = {matrix, outputs};
        outputs += matrix.rows;
    }
    launch();
}

void TileProducts::multiply_by_cublas(const Product& product, const Handover& handover) const {
    const DeviceLinear& weights = product.weights;
    const std::vector<TiledMatrix>& tiles = product.matrices.tiles;
    if (!handover.has_input) launch_round_to_bf16(queue_, product.input(), handover.input.operand.values);
    // BF16 parts follow one another, as expanded ones do.
    Gemm gemm{.shape = {TensorType::bf16, weight_rows(weights), weights.columns()},
              .weights = tiles.front().data,
              .inputs = handover.input.operand.values,
              .tokens = product.rows,
              .out = product.out,
              .out_stride = product.out_stride,
              .adds = weights.epilogue == Epilogue::add};
    if (weights.is_all_quantized()) {
        gemm.weights = expanded_;
        gemm.factor = weight_shrink;
        for (auto* next = reinterpret_cast<std::uint16_t*>(expanded_); const TiledMatrix& matrix : tiles) {
            launch_expand(queue_, matrix, next);
            next += static_cast<std::size_t>(matrix.rows) * matrix.columns;
        }
    }
    if (weights.epilogue == Epilogue::swiglu) {
        auto* both = reinterpret_cast<std::uint16_t*>(work_.data());
        gemm.out = both;
        gemm.out_type = TensorType::bf16;
        gemm.out_stride = gemm.shape.rows;
        blas_.multiply(gemm);
        return launch_swiglu(queue_, both, product.rows, gemm.shape.rows / 2, product.out,
                             handover.next.operand.values);
    }
    blas_.multiply(gemm);
    if (weights.bias.bytes() != 0 && !handover.leaves_bias)
        launch_add_bias(queue_, product.destination(0), product.rows, gemm.shape.rows);
}

}  // namespace qwenrt::cuda
