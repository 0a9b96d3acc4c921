#include "cuda/runtime.h"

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

void Release::operator()(void* resource) const {
    const DeviceScope scope(ordinal);
    ignore(release(resource));
}

void Allocation::own(void* memory, std::size_t bytes, cudaError_t (*release)(void*)) {
    data_ = {memory, {release, current_device()}};
    bytes_ = bytes;
}

DeviceMemory::DeviceMemory(std::size_t bytes, const char* purpose) {
    if (bytes == 0) return;
    void* memory = nullptr;
    if (const cudaError_t status = cudaMalloc(&memory, bytes); status != cudaSuccess) {
        check(status,
              fmt::format("allocate {:.1f} MiB for {}", static_cast<double>(bytes) / (1 << 20), purpose).c_str());
    }
    own(memory, bytes, cudaFree);
}

PinnedMemory::PinnedMemory(std::size_t bytes) {
    if (bytes == 0) return;
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "pin the host's memory");
    own(memory, bytes, cudaFreeHost);
}

Pin::Pin(std::span<std::byte> memory) {
    const cudaError_t status = cudaHostRegister(memory.data(), memory.size(), cudaHostRegisterDefault);
    ignore(status);
    if (status == cudaSuccess) memory_ = {memory.data(), {cudaHostUnregister, current_device()}};
}

Event::Event() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "create an event");
    event_ = {event, {[](void* own) { return cudaEventDestroy(static_cast<cudaEvent_t>(own)); }, current_device()}};
}

void Event::wait() const { check(cudaEventSynchronize(get()), "finish its work"); }

Stream::Stream() : ordinal_(current_device()) {
    check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "create a stream");
}

Stream::~Stream() {
    const DeviceScope scope(ordinal_);
    ignore(cudaStreamSynchronize(stream_));
    ignore(cudaStreamDestroy(stream_));
}

void Stream::wait() const { check(cudaStreamSynchronize(stream_), "finish its work"); }

void Stream::record(const Event& event) const { check(cudaEventRecord(event.get(), stream_), "record an event"); }

void Stream::await(const Event& event) const {
    check(cudaStreamWaitEvent(stream_, event.get(), 0), "wait for an event");
}

void Stream::copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) const {
    if (bytes != 0) check(cudaMemcpyAsync(to, from, bytes, kind, stream_), "copy memory");
}

}  // namespace qwenrt::cuda
