// cuBLAS, which is loaded on first use because it is huge and may not be installed.
#pragma once

#include <cublas_v2.h>

#include "core/tensor/tensor.h"
#include "cuda/runtime.h"

namespace qwenrt::cuda {

// out [tokens, weights' rows] = factor * inputs * weights^T, accumulated in float32. All are row-major.
struct Gemm {
    MatrixShape shape;  // of the weights: F16 or BF16, as the inputs are
    const void* weights;
    const void* inputs;
    int tokens;
    void* out;
    int out_stride;
    TensorType out_type = TensorType::f32;
    bool adds = false;
    float factor = 1;
};

class Blas {
public:
    Blas(const Queue& queue, std::size_t workspace_bytes, bool wanted);
    Blas(const Blas&) = delete;
    Blas& operator=(const Blas&) = delete;
    ~Blas();

    // Whether the GPU has tensor cores for the type, and the library is there and starts.
    bool multiplies(TensorType type);

    void multiply(const Gemm& gemm);

private:
    void start();

    Queue queue_;
    DeviceMemory workspace_;
    bool tried_;
    cublasHandle_t handle_ = nullptr;
};

}  // namespace qwenrt::cuda
