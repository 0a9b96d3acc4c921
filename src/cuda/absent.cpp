// The backend of a build without nvcc.
#include "core/base/fail.h"
#include "cuda/cuda_backend.h"

namespace qwenrt::cuda {

Survey survey() { return {}; }

bool misses_cublas(int /*ordinal*/, TensorType /*type*/) { return false; }

std::unique_ptr<Backend> make_backend(const DeviceShape& /*shape*/, const Rope& /*rope*/, int ordinal, int /*threads*/,
                                      const Options& /*options*/) {
    fail(ErrorCode::device, "cuda:{} cannot be used: qwenrt was built without CUDA; install nvcc and build again",
         ordinal);
}

}  // namespace qwenrt::cuda
