// A stand-in for cuBLAS. The linker sends dlopen() and dlsym() here first.
#include <cublas_v2.h>

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/base/numbers.h"
#include "cuda_emulator/runtime.h"
#include "cuda_emulator/tensor_core.h"

struct cublasContext {  // NOLINT(readability-identifier-naming): NVIDIA's name
    int ordinal = 0;
    cudaStream_t stream = nullptr;
};

namespace qwenrt::emulator {
namespace {

cublasStatus_t library_call(const std::function<void(Runtime&)>& body) {
    const cudaError_t status = call(body);
    if (status == cudaSuccess) return CUBLAS_STATUS_SUCCESS;
    cudaGetLastError();  // the library has a runtime of its own
    return status == cudaErrorMemoryAllocation ? CUBLAS_STATUS_ALLOC_FAILED : CUBLAS_STATUS_INVALID_VALUE;
}

// Making or destroying a handle synchronizes the GPU, whichever thread is capturing and in whatever mode.
void synchronize_gpu(Runtime& state, int ordinal, const char* name) {
    for (Stream& stream : state.streams) {
        if (!stream.capture || stream.ordinal != ordinal) continue;
        stream.capture->invalidated = true;
        state.misuse(cudaErrorStreamCaptureUnsupported, std::string(name) + " during a capture");
    }
}

// Column-major, of 16-bit floats.
struct Operand {
    const void* data;
    cudaDataType type;
    int leading;
    bool transposed;  // whether the terms of one sum lie along a row

    [[nodiscard]] std::size_t offset(std::size_t line, std::size_t term) const {
        return transposed ? term * leading + line : line * leading + term;
    }

    void check(Runtime& state, int ordinal, int lines, int terms) const {
        const int first_architecture = type == CUDA_R_16BF ? 80 : 50;
        if (type == CUDA_R_32F || state.gpus[ordinal].profile.architecture < first_architecture ||
            leading < (transposed ? lines : terms)) {
            state.misuse(cudaErrorInvalidValue, "cublasGemmEx: an operand's type or leading dimension");
        }
        state.require_device_memory(ordinal, data, 2 * (offset(lines - 1, terms - 1) + 1), "cublasGemmEx");
    }

    // [groups of lines, blocks of terms]
    [[nodiscard]] std::vector<Factors> read(int lines, int terms) const {
        std::vector<Factors> values;
        for (int first_line = 0; first_line < lines; first_line += tensor_lines) {
            for (int first = 0; first < terms; first += tensor_block) {
                FactorBits bits = {};
                for (int line = 0; line < std::min(tensor_lines, lines - first_line); ++line) {
                    for (int term = 0; term < std::min(tensor_block, terms - first); ++term)
                        bits[term][line] =
                            static_cast<const std::uint16_t*>(data)[offset(first_line + line, first + term)];
                }
                values.emplace_back(bits, type == CUDA_R_16BF);
            }
        }
        return values;
    }
};

cublasStatus_t gemm(cublasHandle_t handle, cublasOperation_t a_operation, cublasOperation_t b_operation, int m, int n,
                    int k, const void* alpha, const void* a_data, cudaDataType a_type, int a_leading,
                    const void* b_data, cudaDataType b_type, int b_leading, const void* beta, void* c,
                    cudaDataType c_type, int c_leading, cublasComputeType_t /*compute*/,
                    cublasGemmAlgo_t /*algorithm*/) {
    return library_call([&](Runtime& state) {
        const Operand a{a_data, a_type, a_leading, a_operation == CUBLAS_OP_N};
        const Operand b{b_data, b_type, b_leading, b_operation == CUBLAS_OP_T};
        if (handle->ordinal != current_ordinal() || a_type != b_type || (c_type != CUDA_R_32F && c_type != a_type) ||
            c_type == CUDA_R_16F || c_leading < m) {
            state.misuse(cudaErrorInvalidValue, "cublasGemmEx: the current GPU, the types or C's leading dimension");
        }
        a.check(state, handle->ordinal, m, k);
        b.check(state, handle->ordinal, n, k);
        state.require_device_memory(handle->ordinal, c, (c_type == CUDA_R_32F ? 4 : 2) * ((n - 1UL) * c_leading + m),
                                    "cublasGemmEx");
        ++state.counters.cublas_products;
        const float scale = *static_cast<const float*>(alpha);
        const float kept = *static_cast<const float*>(beta);
        state.enqueue(state.find_stream(handle->stream), [=] {
            const std::vector<Factors> rows = a.read(m, k);
            const std::vector<Factors> columns = b.read(n, k);
            const int blocks = ceil_div(k, tensor_block);
            for (std::size_t j = 0; std::cmp_less(j, n); ++j) {
                float sums[tensor_lines] = {};
                for (std::size_t i = 0; std::cmp_less(i, m); ++i) {
                    for (int block = 0; i % tensor_lines == 0 && block < blocks; ++block) {
                        add_block(sums, columns[j / tensor_lines * blocks + block], j % tensor_lines,
                                  rows[i / tensor_lines * blocks + block]);
                    }
                    const float sum = std::exchange(sums[i % tensor_lines], 0);
                    if (c_type == CUDA_R_32F) {
                        float& out = static_cast<float*>(c)[j * c_leading + i];
                        out = scale * sum + (kept == 0 ? 0 : kept * out);
                    } else {
                        std::uint16_t& out = static_cast<std::uint16_t*>(c)[j * c_leading + i];
                        out = float_to_bf16(scale * sum + (kept == 0 ? 0 : kept * bf16_to_float(out)));
                    }
                }
            }
        });
    });
}

std::map<std::string_view, void*> symbols{
    {"cublasCreate_v2", reinterpret_cast<void*>(cublasCreate_v2)},
    {"cublasDestroy_v2", reinterpret_cast<void*>(cublasDestroy_v2)},
    {"cublasSetStream_v2", reinterpret_cast<void*>(cublasSetStream_v2)},
    {"cublasSetWorkspace_v2", reinterpret_cast<void*>(cublasSetWorkspace_v2)},
    {"cublasSetMathMode", reinterpret_cast<void*>(cublasSetMathMode)},
    {"cublasGemmEx", reinterpret_cast<void*>(gemm)},
};

}  // namespace
}  // namespace qwenrt::emulator

using namespace qwenrt::emulator;

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
    return library_call([&](Runtime& state) {
        synchronize_gpu(state, current_ordinal(), "cublasCreate");
        state.count_allocation();
        *handle = new cublasContext{current_ordinal()};
    });
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
    return library_call([&](Runtime& state) {
        synchronize_gpu(state, handle->ordinal, "cublasDestroy");
        --state.counters.live_objects;
        delete handle;
    });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
    return library_call([&](Runtime& /*state*/) { handle->stream = stream; });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, std::size_t bytes) {
    return library_call(
        [&](Runtime& state) { state.require_device_memory(handle->ordinal, workspace, bytes, "cublasSetWorkspace"); });
}

// NOLINTBEGIN(readability-identifier-naming): the linker's names
extern "C" {

void* __real_dlopen(const char* file, int flags);
void* __real_dlsym(void* library, const char* name);

void* __wrap_dlopen(const char* file, int flags) {
    if (file == nullptr || std::string_view(file) != "libcublas.so.13") return __real_dlopen(file, flags);
    return runtime().setup.has_cublas ? &symbols : nullptr;
}

void* __wrap_dlsym(void* library, const char* name) {
    if (library != &symbols) return __real_dlsym(library, name);
    return symbols.contains(name) ? symbols[name] : nullptr;
}
}
// NOLINTEND(readability-identifier-naming)
