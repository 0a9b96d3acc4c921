#include "cuda/runtime.h"

#include <utility>

#include "core/base/fail.h"

namespace qwenrt::cuda {
namespace {

int current_device() {
    int ordinal = 0;
    ignore(cudaGetDevice(&ordinal));
    return ordinal;
}

}  // namespace

void ignore(cudaError_t status) noexcept {
    if (status != cudaSuccess) cudaGetLastError();
}

void check(cudaError_t status, const char* action) {
    if (status == cudaSuccess) return;
    ignore(status);
    if (status == cudaErrorMemoryAllocation) {
        fail(ErrorCode::out_of_memory, "cuda:{} has too little memory to {}; lower -c or -ngl", current_device(),
             action);
    }
    fail(ErrorCode::device, "cuda:{} could not {}: {}; --device cpu runs without it", current_device(), action,
         cudaGetErrorString(status));
}

std::shared_mutex& recording_mutex() {
    static std::shared_mutex mutex;
    return mutex;
}

// The GPU is set even if it is the current one, because a new thread is bound to none yet.
DeviceScope::DeviceScope(int ordinal) noexcept
    : ordinal_(ordinal), previous_(current_device()), status_(cudaSetDevice(ordinal)) {
    ignore(status_);
}

DeviceScope::~DeviceScope() {
    if (previous_ == ordinal_ || cudaSetDevice(previous_) == cudaSuccess) return;
    // The caller has never used that GPU: it is GPU 0 by default, and full. Each further attempt would be slow.
    cudaGetLastError();
    ignore(cudaSetDevice(ordinal_));
}

DeviceMemory::DeviceMemory(std::size_t bytes, const char* purpose) : bytes_(bytes), ordinal_(current_device()) {
    if (bytes == 0) return;
    if (const cudaError_t status = cudaMalloc(&data_, bytes); status != cudaSuccess) {
        check(status,
              fmt::format("allocate {:.1f} MiB for {}", static_cast<double>(bytes) / (1 << 20), purpose).c_str());
    }
}

DeviceMemory::DeviceMemory(DeviceMemory&& other) noexcept { *this = std::move(other); }

DeviceMemory& DeviceMemory::operator=(DeviceMemory&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    std::swap(ordinal_, other.ordinal_);
    return *this;
}

DeviceMemory::~DeviceMemory() {
    if (data_ == nullptr) return;
    const DeviceScope scope(ordinal_);
    ignore(cudaFree(data_));
}

Stream::Stream() : ordinal_(current_device()) {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
}

Stream::~Stream() {
    const DeviceScope scope(ordinal_);
    ignore(cudaStreamSynchronize(stream_));
    ignore(cudaStreamDestroy(stream_));
}

void Stream::wait() const { check(cudaStreamSynchronize(stream_), "finish its work"); }

void Stream::copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) const {
    if (bytes != 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream_), "copy memory");
}

}  // namespace qwenrt::cuda
