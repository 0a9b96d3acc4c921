// Device memory is accessible only while work runs on its own GPU, so a stray pointer faults at once.
#include <fmt/core.h>

#include <algorithm>

#include "core/base/numbers.h"
#include "cuda_emulator/runtime.h"

namespace qwenrt::emulator {

// Only one end can touch a guard. The price of an exact end is an alignment of 16 bytes, where a GPU gives 256.
Allocation::Allocation(int owner, std::size_t size, bool guard_start)
    : ordinal(owner),
      bytes(size),
      pages(size),
      begin(guard_start ? pages.begin() : pages.end() - round_up<std::size_t>(size, 16)) {
    std::fill(pages.begin(), pages.end(), std::byte{poison});
    pages.set_accessible(false);
}

const Allocation* Runtime::find_allocation(const void* address, std::size_t bytes) const {
    const auto found = std::ranges::find_if(allocations, [&](const auto& each) { return each.holds(address, bytes); });
    return found == allocations.end() ? nullptr : &*found;
}

void Runtime::require_device_memory(int ordinal, const void* address, std::size_t bytes, const char* user) {
    const Allocation* allocation = find_allocation(address, bytes);
    if (allocation != nullptr && allocation->ordinal == ordinal) return;
    misuse(cudaErrorInvalidValue,
           fmt::format("{} on GPU {} needs {} bytes at {}", user, ordinal, bytes, describe_address(address)));
}

std::string Runtime::describe_address(const void* address) const {
    for (const auto* list : {&allocations, &freed}) {
        for (const Allocation& allocation : *list) {
            if (!allocation.pages.is_near(address)) continue;
            return fmt::format("offset {} of {} {}bytes on GPU {}",
                               static_cast<const std::byte*>(address) - allocation.begin, allocation.bytes,
                               list == &freed ? "freed " : "", allocation.ordinal);
        }
    }
    return fmt::format("{}, which is in no allocation", address);
}

bool Runtime::is_pinned(const void* address, std::size_t bytes) const {
    const auto* first = static_cast<const std::byte*>(address);
    return std::ranges::any_of(pinned, [&](const Allocation& each) { return each.holds(address, bytes); }) ||
           std::ranges::any_of(registered, [&](const auto& each) {
               return first >= each.first && first + bytes <= each.first + each.second;
           });
}

void Runtime::set_accessible(int ordinal, bool accessible) const {
    for (const Allocation& allocation : allocations) {
        if (allocation.ordinal == ordinal) allocation.pages.set_accessible(accessible);
    }
}

void check_global(const void* address, std::size_t bytes, std::size_t alignment) {
    const bool aligned = (reinterpret_cast<std::uintptr_t>(address) | bytes) % alignment == 0;
    if (aligned && bytes > 0 && runtime().find_allocation(address, bytes) != nullptr) return;
    Block::running().fault(fmt::format("{} access to {} bytes at {}", aligned ? "out-of-bounds" : "misaligned", bytes,
                                       runtime().describe_address(address)));
}

}  // namespace qwenrt::emulator

using namespace qwenrt::emulator;

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
    return call([&](Runtime& state) {
        const Gpu& gpu = state.current_gpu();
        *total = gpu.profile.memory_bytes;
        *free = *total - gpu.used_bytes;
    });
}

cudaError_t cudaMalloc(void** address, std::size_t bytes) {
    return call([&](Runtime& state) {
        Gpu& gpu = state.current_gpu();
        state.forbid_during_capture("cudaMalloc");
        if (gpu.used_bytes + gpu.withheld_bytes + bytes > gpu.profile.memory_bytes) {
            throw Refusal{cudaErrorMemoryAllocation};
        }
        *address = nullptr;
        if (bytes == 0) return;
        state.count_allocation();
        *address = state.allocations.emplace_back(current_ordinal(), bytes, state.setup.order == Order::reversed).begin;
        gpu.used_bytes += bytes;
    });
}

cudaError_t cudaFree(void* address) {
    return call([&](Runtime& state) {
        if (address == nullptr) return;
        state.forbid_during_capture("cudaFree");
        const auto found = std::ranges::find(state.allocations, address, &Allocation::begin);
        if (found == state.allocations.end()) {
            state.misuse(cudaErrorInvalidValue, "freeing " + state.describe_address(address));
        }
        for (Stream& stream : state.streams) {
            if (stream.ordinal == found->ordinal) state.drain(stream);
        }
        state.gpus[found->ordinal].used_bytes -= found->bytes;
        --state.counters.live_objects;
        found->pages.discard();
        state.freed.splice(state.freed.end(), state.allocations, found);
    });
}

cudaError_t cudaHostAlloc(void** address, std::size_t bytes, unsigned /*flags*/) {
    return call([&](Runtime& state) {
        state.current_gpu();
        state.forbid_during_capture("cudaHostAlloc");
        state.count_allocation();
        const Allocation& allocation =
            state.pinned.emplace_back(current_ordinal(), bytes, state.setup.order == Order::reversed);
        allocation.pages.set_accessible(true);
        *address = allocation.begin;
    });
}

cudaError_t cudaFreeHost(void* address) {
    return call([&](Runtime& state) {
        for (Stream& stream : state.streams) state.drain(stream);
        if (state.pinned.remove_if([&](const Allocation& each) { return each.begin == address; }) == 0) {
            state.misuse(cudaErrorInvalidValue, "freeing memory that is not pinned");
        }
        --state.counters.live_objects;
    });
}

// The driver pins whole pages, and each only once.
cudaError_t cudaHostRegister(void* address, std::size_t bytes, unsigned /*flags*/) {
    return call([&](Runtime& state) {
        state.current_gpu();
        if (!state.setup.can_register) throw Refusal{cudaErrorInvalidValue};
        const auto page = [](const std::byte* byte) { return reinterpret_cast<std::uintptr_t>(byte) / 4096; };
        const auto* first = static_cast<const std::byte*>(address);
        for (const auto& [other, size] : state.registered) {
            if (page(first) <= page(other + size - 1) && page(other) <= page(first + bytes - 1))
                state.misuse(cudaErrorInvalidValue, "registering a page twice");
        }
        state.registered[first] = bytes;
        ++state.counters.live_objects;
    });
}

cudaError_t cudaHostUnregister(void* address) {
    return call([&](Runtime& state) {
        for (Stream& stream : state.streams) state.drain(stream);
        if (state.registered.erase(static_cast<const std::byte*>(address)) == 0)
            state.misuse(cudaErrorInvalidValue, "unregistering memory that is not registered");
        --state.counters.live_objects;
    });
}

cudaError_t cudaMemsetAsync(void* address, int value, std::size_t bytes, cudaStream_t handle) {
    return call([&](Runtime& state) {
        Stream& stream = state.find_stream(handle);
        if (bytes == 0) return;
        state.require_device_memory(stream.ordinal, address, bytes, "cudaMemsetAsync");
        state.enqueue(stream, [=] { std::memset(address, value, bytes); });
    });
}

// Pageable memory is done with when the call returns, and pinned memory when the stream gets there.
cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t handle) {
    return call([&](Runtime& state) {
        Stream& stream = state.find_stream(handle);
        if (bytes == 0) return;
        if (kind != cudaMemcpyDeviceToHost) state.require_device_memory(stream.ordinal, to, bytes, "a copy");
        if (kind != cudaMemcpyHostToDevice) state.require_device_memory(stream.ordinal, from, bytes, "a copy");
        const bool pageable =
            kind != cudaMemcpyDeviceToDevice && !state.is_pinned(kind == cudaMemcpyHostToDevice ? from : to, bytes);
        state.counters.pageable_copies += pageable ? 1 : 0;
        if (pageable && stream.capture) state.misuse(cudaErrorInvalidValue, "capturing a copy of pageable memory");
        if (pageable && kind == cudaMemcpyHostToDevice) {
            const auto* first = static_cast<const std::byte*>(from);
            state.enqueue(stream,
                          [=, staged = std::vector(first, first + bytes)] { std::memcpy(to, staged.data(), bytes); });
            return;
        }
        state.enqueue(stream, [=] { std::memcpy(to, from, bytes); });
        if (pageable) state.drain(stream);
        if (state.gpus[stream.ordinal].faulted) throw Refusal{cudaErrorLaunchFailure};
    });
}
