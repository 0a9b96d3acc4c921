// Owners of the CUDA runtime's resources. Create and use them within a DeviceScope; they can be destroyed anywhere.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <shared_mutex>
#include <span>
#include <vector>

#include "cuda/queue.h"

namespace qwenrt::cuda {

// Makes a GPU this thread's current one, and puts the caller's back.
class DeviceScope {
public:
    explicit DeviceScope(int ordinal) noexcept;
    DeviceScope(const DeviceScope&) = delete;
    DeviceScope& operator=(const DeviceScope&) = delete;
    ~DeviceScope();

    // Only the first use of a GPU can fail, as it sets the GPU up.
    [[nodiscard]] cudaError_t status() const { return status_; }

private:
    int ordinal_;
    int previous_;
    cudaError_t status_;
};

// For calls whose failure has no remedy, so that it does not surface in the application's next check.
void ignore(cudaError_t status) noexcept;

// Shared while a graph is recorded, and held alone to make or destroy a cuBLAS handle. Those calls synchronize the
// whole GPU, which would ruin another thread's recording.
std::shared_mutex& recording_mutex();

// Frees a resource with its own GPU current.
struct Release {
    cudaError_t (*release)(void*) = nullptr;
    int ordinal = 0;

    void operator()(void* resource) const;
};

class Allocation {
public:
    template <class T = std::byte>
    [[nodiscard]] T* data() const {
        return static_cast<T*>(data_.get());
    }
    [[nodiscard]] std::size_t bytes() const { return bytes_; }

protected:
    void own(void* memory, std::size_t bytes, cudaError_t (*release)(void*));

private:
    std::unique_ptr<void, Release> data_;
    std::size_t bytes_ = 0;
};

struct DeviceMemory : Allocation {
    DeviceMemory() = default;
    // `purpose` names the allocation if it fails.
    DeviceMemory(std::size_t bytes, const char* purpose);
};

// Host memory that the GPU can read and write by itself: in a graph's copies, or from a kernel.
struct PinnedMemory : Allocation {
    explicit PinnedMemory(std::size_t bytes);
};

// Pins memory that others own, which makes copies from it about ten times as fast. The system may refuse; they still
// work then.
class Pin {
public:
    Pin() = default;
    explicit Pin(std::span<std::byte> memory);

private:
    std::unique_ptr<void, Release> memory_;
};

// A place in a stream's work.
class Event {
public:
    Event();

    [[nodiscard]] cudaEvent_t get() const { return static_cast<cudaEvent_t>(event_.get()); }
    // Until the work before its last record is done, if it has had one.
    void wait() const;

private:
    std::unique_ptr<void, Release> event_;
};

// Independent of the default stream, and so of whatever else the application runs.
class Stream {
public:
    Stream();
    Stream(const Stream&) = delete;
    Stream& operator=(const Stream&) = delete;
    ~Stream();

    [[nodiscard]] cudaStream_t get() const { return stream_; }
    void wait() const;
    void record(const Event& event) const;
    // Later work waits as Event::wait() would, and the host does not.
    void await(const Event& event) const;

    // The runtime has read pageable memory by the time that this returns, but reads pinned memory when it gets there.
    template <class T>
    void upload(void* device, std::span<const T> host) const {
        copy(device, host.data(), host.size_bytes(), cudaMemcpyHostToDevice);
    }
    // Complete after wait().
    template <class T>
    void download(std::span<T> host, const void* device) const {
        copy(host.data(), device, host.size_bytes(), cudaMemcpyDeviceToHost);
    }
    void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind) const;

private:
    cudaStream_t stream_ = nullptr;
    int ordinal_ = 0;
};

// Complete on return, so that any stream may read it.
template <class T>
DeviceMemory device_copy(const std::vector<T>& values, const char* purpose, const Stream& stream) {
    DeviceMemory memory(values.size() * sizeof(T), purpose);
    stream.upload(memory.data(), std::span(values));
    stream.wait();
    return memory;
}

}  // namespace qwenrt::cuda
