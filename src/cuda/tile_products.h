// A product's launches on the kernels that read BF16 operands.
#pragma once

#include "cuda/operand.h"
#include "cuda/products.h"

namespace qwenrt::cuda {

// How rows go through a Linear.
enum class Route {
    tiles,   // the decode or the batch kernel
    cublas,  // after any quantized weights are expanded
    floats,  // see products.h
};

// What a product gets from the op before it, and leaves for the one after it.
struct Handover {
    NormedOperand input;
    bool has_input = false;  // or else it is made from the floats
    NormedOperand next;      // to be written, unless it has no values
    bool needs_floats = true;
    bool leaves_bias = false;  // to attention
};

class TileProducts {
public:
    // `work` is the executor's.
    TileProducts(const Queue& queue, const ScratchSizes& sizes, std::span<std::byte> work, Blas& blas);

    // For prompt rows that are not multiplied together with the decode rows.
    [[nodiscard]] Route prompt_route(const DeviceLinear& weights, Buffer out, int rows) const;
    // Whether the product can write the next one's operand.
    [[nodiscard]] static bool writes_operand(const Product& product, Route route);

    void multiply_tiles(const Product& product, const Handover& handover) const;
    void multiply_by_cublas(const Product& product, const Handover& handover) const;

private:
    const Queue& queue_;
    std::span<std::byte> work_;
    std::byte* expanded_;
    Blas& blas_;
};

}  // namespace qwenrt::cuda
