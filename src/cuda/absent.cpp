// The backend of a build without nvcc.
#include "core/base/fail.h"
#include "cuda/cuda_backend.h"

namespace qwenrt::cuda {
namespace {

[[noreturn]] void refuse(int ordinal) {
    fail(ErrorCode::device, "cuda:{} cannot be used: qwenrt was built without CUDA; install nvcc and build again",
         ordinal);
}

}  // namespace

Survey survey() { return {}; }

Hardware open_gpu(int ordinal, Tier /*tier*/) { refuse(ordinal); }

std::string bus_address(int ordinal) { refuse(ordinal); }

bool misses_cublas(const Hardware& /*hardware*/, TensorType /*type*/) { return false; }

std::unique_ptr<Backend> make_backend(const DeviceShape& /*shape*/, const Rope& /*rope*/, const Hardware& hardware,
                                      int /*threads*/, const Options& /*options*/) {
    refuse(hardware.ordinal);
}

}  // namespace qwenrt::cuda
