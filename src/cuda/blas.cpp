#include "cuda/blas.h"

#include <dlfcn.h>

#include <mutex>
#include <optional>

#include "core/base/fail.h"
#include "cuda/cuda_backend.h"
#include "cuda/tiled_matrix.h"

namespace qwenrt::cuda {
namespace {

struct Library {
    decltype(&cublasCreate_v2) create;
    decltype(&cublasDestroy_v2) destroy;
    decltype(&cublasSetStream_v2) set_stream;
    decltype(&cublasSetWorkspace_v2) set_workspace;
    decltype(&cublasSetMathMode) set_math_mode;
    // Spelled out, because the header overloads cublasGemmEx.
    cublasStatus_t (*gemm)(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int, const void*,
                           const void*, cudaDataType, int, const void*, cudaDataType, int, const void*, void*,
                           cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);
};

template <class Function>
bool find(void* file, const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(file, name));
    return function != nullptr;
}

std::optional<Library> load_library() {
    const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
    void* file = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
#ifdef QWENRT_TOOLKIT_LIBRARIES
    // NVIDIA's installer leaves the toolkit off the search path.
    if (file == nullptr) file = dlopen((QWENRT_TOOLKIT_LIBRARIES "/" + name).c_str(), RTLD_NOW | RTLD_LOCAL);
#endif
    Library found{};
    if (file != nullptr && find(file, "cublasCreate_v2", found.create) &&
        find(file, "cublasDestroy_v2", found.destroy) && find(file, "cublasSetStream_v2", found.set_stream) &&
        find(file, "cublasSetWorkspace_v2", found.set_workspace) &&
        find(file, "cublasSetMathMode", found.set_math_mode) && find(file, "cublasGemmEx", found.gemm)) {
        return found;
    }
    return std::nullopt;
}

const std::optional<Library>& library() {
    static const std::optional<Library> loaded = load_library();
    return loaded;
}

// cuBLAS brings its own code, so it goes by the GPU's architecture and not by the one that we compiled for.
bool has_tensor_cores(const Hardware& hardware, TensorType type) {
    if (type == TensorType::bf16) return hardware.architecture >= 80;
    return type == TensorType::f16 && hardware.tier != Tier::dp4a;
}

}  // namespace

bool misses_cublas(const Hardware& hardware, TensorType type) {
    const bool expands = traits(tile_type(type)).quantized() && hardware.tier == Tier::bf16 && hardware.expands_prompts;
    return (expands || has_tensor_cores(hardware, type)) && !library();
}

Blas::Blas(const Queue& queue, std::size_t workspace_bytes, bool wanted)
    : queue_(queue), workspace_(workspace_bytes, "cuBLAS's workspace"), tried_(!wanted) {}

Blas::~Blas() {
    if (handle_ == nullptr) return;
    const DeviceScope scope(queue_.hardware.ordinal);
    const std::lock_guard lock(recording_mutex());
    library()->destroy(handle_);
}

bool Blas::multiplies(TensorType type) {
    const bool suits = has_tensor_cores(queue_.hardware, type);
    if (suits && !tried_) start();
    return suits && handle_ != nullptr;
}

// If the library cannot start, for lack of memory too, our own kernels take the same rounded rows.
void Blas::start() {
    tried_ = true;
    const std::lock_guard lock(recording_mutex());
    cublasHandle_t handle = nullptr;
    if (!library() || library()->create(&handle) != CUBLAS_STATUS_SUCCESS) return;
    // In this order: setting the stream resets the workspace. The mode keeps split sums of BF16 results in float32.
    if (library()->set_stream(handle, queue_.stream) == CUBLAS_STATUS_SUCCESS &&
        library()->set_math_mode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == CUBLAS_STATUS_SUCCESS &&
        library()->set_workspace(handle, workspace_.data(), workspace_.bytes()) == CUBLAS_STATUS_SUCCESS) {
        handle_ = handle;
    } else {
        library()->destroy(handle);
    }
}

// cuBLAS is column-major, so to it each of our matrices is its own transpose.
void Blas::multiply(const Gemm& gemm) {
    const auto data_type = [](TensorType type) {
        return type == TensorType::f32 ? CUDA_R_32F : type == TensorType::f16 ? CUDA_R_16F : CUDA_R_16BF;
    };
    const auto [type, outputs, columns] = gemm.shape;
    const float kept = gemm.adds ? 1 : 0;
    const cublasStatus_t status =
        library()->gemm(handle_, CUBLAS_OP_T, CUBLAS_OP_N, outputs, gemm.tokens, columns, &gemm.factor, gemm.weights,
                        data_type(type), columns, gemm.inputs, data_type(type), columns, &kept, gemm.out,
                        data_type(gemm.out_type), gemm.out_stride, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    if (status == CUBLAS_STATUS_ALLOC_FAILED) check(cudaErrorMemoryAllocation, "run cuBLAS");
    if (status != CUBLAS_STATUS_SUCCESS) {
        fail(ErrorCode::device,
             "cuBLAS failed on cuda:{} with status {}; --gpu-tier dp4a with --quantize q8_0 runs without it",
             queue_.hardware.ordinal, static_cast<int>(status));
    }
}

}  // namespace qwenrt::cuda
