// The state behind the stand-in runtime's calls.
#pragma once

#include <cuda_runtime.h>

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <variant>
#include <vector>

#include "cuda_emulator/block.h"
#include "cuda_emulator/guarded_pages.h"
#include "cuda_emulator/machine.h"

namespace qwenrt::emulator {

struct Stream;

// The place after so many items of a stream's work. Without a stream, it has been reached.
struct Event {
    Stream* stream = nullptr;
    std::size_t items = 0;
};

// A kernel, a copy or library call that runs as plain code, or a wait for another stream.
using Work = std::variant<Kernel, std::function<void()>, Event>;

struct Graph {
    int ordinal = 0;
    std::vector<Work> work;
};

struct Capture {
    std::thread::id thread;
    bool invalidated = false;
    std::vector<Work> work;
};

struct Stream {
    int ordinal = 0;
    std::vector<Work> pending;
    std::optional<Capture> capture;
    std::size_t done = 0;  // items
};

struct Allocation {
    Allocation(int owner, std::size_t size, bool guard_start);

    [[nodiscard]] bool holds(const void* address, std::size_t size) const {
        return address >= begin && static_cast<const std::byte*>(address) + size <= begin + bytes;
    }

    int ordinal;
    std::size_t bytes;
    GuardedPages pages;
    std::byte* begin;
};

struct Gpu {
    GpuProfile profile;
    std::uint64_t used_bytes = 0;
    std::uint64_t withheld_bytes = 0;
    std::map<const void*, int> shared_limits;  // of the kernels whose limit was raised
    bool faulted = false;                      // as on a real GPU, every later call fails
};

// Ends a call with a status.
struct Refusal {
    cudaError_t status;
};

struct Runtime {
    explicit Runtime(Setup chosen_setup);

    // Records a call that a correct program never makes, and refuses it.
    [[noreturn]] void misuse(cudaError_t status, const std::string& problem);
    // Refuses unless there is a driver and the calling thread's GPU works.
    Gpu& current_gpu();
    // Counts one more object, unless this is the allocation that must fail.
    void count_allocation();

    // Live memory that holds the whole range, or null.
    [[nodiscard]] const Allocation* find_allocation(const void* address, std::size_t bytes) const;
    void require_device_memory(int ordinal, const void* address, std::size_t bytes, const char* user);
    [[nodiscard]] std::string describe_address(const void* address) const;
    void set_accessible(int ordinal, bool accessible) const;

    Stream& find_stream(cudaStream_t handle);
    void enqueue(Stream& stream, Work work);
    void drain(Stream& stream);
    // Runs the stream's work up to that many items, and that of others as it waits for them.
    void advance(Stream& stream, std::size_t items);
    [[nodiscard]] bool is_pinned(const void* address, std::size_t bytes) const;
    // For calls that synchronize or allocate, which a capture does not allow.
    void forbid_during_capture(const char* call);

    Setup setup;
    Counters counters;
    std::string faults;
    int allocations_before_failure = -1;
    std::vector<Gpu> gpus;
    std::list<Allocation> allocations;
    std::list<Allocation> freed;
    std::list<Allocation> pinned;
    std::map<const std::byte*, std::size_t> registered;
    std::list<Stream> streams;
    std::list<Event> events;
    std::list<Graph> graphs;
    // Two, so that a kernel can start before the previous one has ended.
    std::array<Block, 2> blocks;
    std::minstd_rand random;
};

Runtime& runtime();
int current_ordinal();

// Runs one call of the runtime, under the lock that all of them share, and sets the thread's last error.
cudaError_t call(const std::function<void(Runtime&)>& body);

// For work without waits. Throws KernelFault.
void execute(Runtime& runtime, const std::vector<Work>& work);

}  // namespace qwenrt::emulator
