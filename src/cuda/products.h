// A product's launches on the kernels that read float32 inputs: all of those for planes, and the int8 one for tiles.
#pragma once

#include "cuda/blas.h"
#include "cuda/kernels.h"
#include "cuda/scratch.h"
#include "cuda/weights.h"

namespace qwenrt::cuda {

// A LinearOp on consecutive rows.
struct Product {
    const DeviceLinear& weights;
    const Matrices& matrices;  // its own, or where borrowed ones are for now
    const float* in;
    float* out;
    int out_stride;
    int rows;
    // For experts, whose slots cannot be sliced.
    ExpertGroups groups = {};
    const int* slot_rows = nullptr;

    [[nodiscard]] Product slice(int first, int most) const;
    [[nodiscard]] ProductInput input() const;
    // For the part after `outputs` rows of earlier ones.
    [[nodiscard]] Destination destination(int outputs) const;
};

void multiply_decode_rows(const Queue& queue, const Product& product);

class PromptProducts {
public:
    // `work` is the executor's.
    PromptProducts(const Queue& queue, const ScratchSizes& sizes, std::byte* work, Blas& blas);

    void multiply(const Product& product);
    // With room for all rows in `rounded`.
    void multiply_planes(const Product& product, const RoundedRows& rounded);

private:
    void multiply_part(const RoundedRows& input, const ProductPart& part, const ExpertGroups& groups);
    void multiply_tiles(const Product& product, const RoundedRows& rounded) const;

    const Queue& queue_;
    std::span<std::byte> rounded_;
    float* factors_;
    float* products_;
    Blas& blas_;
};

}  // namespace qwenrt::cuda
