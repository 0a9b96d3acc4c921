// Measures GPU 0's ceilings, and prints: free MiB, copy bandwidth in GB/s, cuBLAS's float16 rate in TFLOP/s.
#include <cublas_v2.h>
#include <cuda_runtime.h>
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <random>
#include <vector>

#include "core/base/numbers.h"

namespace {

void check(int status, const char* action) {
    if (status == 0) return;
    fmt::print(stderr, "gpu_limits: could not {} (status {})\n", action, status);
    std::exit(1);
}

// Of one call, in the best of three bursts.
template <class Work>
double seconds_of(Work work) {
    constexpr int calls = 8;
    double best = 1e9;
    for (int burst = 0; burst < 3; ++burst) {
        const auto start = std::chrono::steady_clock::now();
        for (int call = 0; call < calls; ++call) work();
        check(cudaDeviceSynchronize(), "wait for the GPU");
        best = std::min(best, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
    return best / calls;
}

// Counts the bytes read and the bytes written.
double copy_bandwidth(char* memory, std::size_t bytes) {
    return static_cast<double>(bytes) / seconds_of([&] {
               check(cudaMemcpyAsync(memory, memory + bytes / 2, bytes / 2, cudaMemcpyDeviceToDevice), "copy");
           });
}

// On random values: zeros would let the GPU run at a higher clock.
double product_rate(char* memory) {
    constexpr int size = 4096;
    constexpr std::size_t matrix_bytes = std::size_t{2} * size * size;
    std::vector<std::uint16_t> operands(matrix_bytes);
    std::minstd_rand random(1);
    std::uniform_real_distribution<float> uniform(-1, 1);
    std::ranges::generate(operands, [&] { return qwenrt::float_to_f16(uniform(random)); });
    check(cudaMemcpy(memory, operands.data(), 2 * matrix_bytes, cudaMemcpyHostToDevice), "upload");

    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle), "start cuBLAS");
    const float one = 1;
    const float zero = 0;
    const double seconds = seconds_of([&] {
        check(cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, size, size, size, &one, memory, CUDA_R_16F, size,
                           memory + matrix_bytes, CUDA_R_16F, size, &zero, memory + 2 * matrix_bytes, CUDA_R_32F, size,
                           CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
              "multiply");
    });
    cublasDestroy(handle);
    return 2.0 * size * size * size / seconds;
}

}  // namespace

int main() {
    constexpr std::size_t bytes = std::size_t{1} << 30;  // far more than any L2
    std::size_t free = 0;
    std::size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "open GPU 0");
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocate 1 GiB");
    const double bandwidth = copy_bandwidth(static_cast<char*>(memory), bytes);
    fmt::print("{} {:.0f} {:.1f}\n", free >> 20, bandwidth / 1e9, product_rate(static_cast<char*>(memory)) / 1e12);
}
