// cuBLAS, which is loaded on first use because it is huge and may not be installed.
#pragma once

#include <cublas_v2.h>

#include "cuda/kernels.h"
#include "cuda/runtime.h"

namespace qwenrt::cuda {

class Blas {
public:
    Blas(const Queue& queue, std::size_t workspace_bytes);
    Blas(const Blas&) = delete;
    Blas& operator=(const Blas&) = delete;
    ~Blas();

    // Whether the GPU has tensor cores for the type, and the library is there and starts.
    bool multiplies(TensorType type);

    // products [input.rows, outputs] = input * weights' rows from `first_output` on, accumulated in float32.
    void multiply(const RoundedRows& input, const PackedMatrix& weights, int first_output, int outputs,
                  float* products);

private:
    void start();

    Queue queue_;
    DeviceMemory workspace_;
    bool tried_ = false;
    cublasHandle_t handle_ = nullptr;
};

}  // namespace qwenrt::cuda
