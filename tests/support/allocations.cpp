#include "support/allocations.h"

#include <execinfo.h>
#include <fmt/core.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <new>
#include <set>
#include <thread>
#include <utility>

namespace qwenrt::test {
namespace {

std::atomic<const AllocationHook*> current_hook;
std::atomic<std::int64_t> next_number, live_allocations, live_mappings, live_bytes;
std::atomic<std::int64_t> most_live_bytes = INT64_MAX;

bool next_fails() {
    const AllocationHook* hook = current_hook;
    return hook != nullptr && (*hook)(next_number++);
}

void* try_allocate(std::size_t bytes, std::align_val_t alignment = {}) noexcept {
    void* memory = nullptr;
    if (std::cmp_greater(bytes, most_live_bytes - live_bytes)) return nullptr;
    if (next_fails() || posix_memalign(&memory, std::max(std::size_t(alignment), alignof(max_align_t)), bytes) != 0) {
        return nullptr;
    }
    ++live_allocations;
    live_bytes += static_cast<std::int64_t>(malloc_usable_size(memory));
    return memory;
}

void* allocate(std::size_t bytes, std::align_val_t alignment = {}) {
    void* memory = try_allocate(bytes, alignment);
    return memory != nullptr ? memory : throw std::bad_alloc();
}

void release(void* memory) {
    if (memory != nullptr) --live_allocations;
    live_bytes -= static_cast<std::int64_t>(malloc_usable_size(memory));
    std::free(memory);
}

std::size_t hash_of_callers() {
    std::array<void*, 18> frames{};  // the first ten are this file's
    backtrace(frames.data(), frames.size());
    return std::hash<std::string_view>{}({reinterpret_cast<const char*>(frames.data()), sizeof frames});
}

std::int64_t entries(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), std::filesystem::directory_iterator());
}

}  // namespace

void run_hooked(const AllocationHook& hook, const Work& work) {
    struct Unhook {
        ~Unhook() { current_hook = nullptr; }
    } unhook;
    next_number = 0;
    current_hook = &hook;
    work();
}

void run_within(std::int64_t bytes, const Work& work) {
    struct Lift {
        ~Lift() { most_live_bytes = INT64_MAX; }
    } lift;
    most_live_bytes = live_bytes + bytes;
    work();
}

std::vector<std::int64_t> allocation_places(const Work& work) {
    std::vector<std::size_t> callers(1 << 18);
    run_hooked([&](std::int64_t number) { return (callers.at(number) = hash_of_callers()) == 0; }, work);
    callers.resize(next_number);

    const bool wants_all = std::getenv("QWENRT_EVERY_ALLOCATION") != nullptr;
    std::set<std::int64_t> numbers;
    std::map<std::size_t, std::int64_t> last;
    for (std::int64_t number = 0; number < std::ssize(callers); ++number) {
        if (last.insert_or_assign(callers[number], number).second || wants_all) numbers.insert(number);
    }
    for (const auto& [place, number] : last) numbers.insert(number);
    return {numbers.begin(), numbers.end()};
}

std::string leaks_of(const Work& work) {
    const auto count = [] {
        const std::int64_t descriptors = entries("/proc/self/fd");
        const std::int64_t threads = entries("/proc/self/task");
        return std::array{live_allocations.load(), live_mappings.load(), descriptors, threads};
    };
    const auto before = count();
    work();
    // A thread that has been joined stays listed for a moment.
    for (int tries = 0; tries < 500 && count()[3] > before[3]; ++tries) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    const auto after = count();
    if (std::ranges::equal(after, before, std::less_equal())) return {};
    return fmt::format("{} allocations, {} mappings, {} descriptors, {} threads", after[0] - before[0],
                       after[1] - before[1], after[2] - before[2], after[3] - before[3]);
}

}  // namespace qwenrt::test

using qwenrt::test::allocate, qwenrt::test::release, qwenrt::test::try_allocate;

// Every form, since a sanitizer's own ones do not forward to the plain ones.
void* operator new(std::size_t bytes) { return allocate(bytes); }
void* operator new[](std::size_t bytes) { return allocate(bytes); }
void* operator new(std::size_t bytes, std::align_val_t alignment) { return allocate(bytes, alignment); }
void* operator new[](std::size_t bytes, std::align_val_t alignment) { return allocate(bytes, alignment); }
void* operator new(std::size_t bytes, const std::nothrow_t&) noexcept { return try_allocate(bytes); }
void* operator new[](std::size_t bytes, const std::nothrow_t&) noexcept { return try_allocate(bytes); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete(void* memory, std::size_t) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t) noexcept { release(memory); }
void operator delete(void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete[](void* memory, std::align_val_t) noexcept { release(memory); }
void operator delete(void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }
void operator delete[](void* memory, std::size_t, std::align_val_t) noexcept { release(memory); }

// NOLINTBEGIN(readability-identifier-naming): the linker's --wrap fixes these names.
extern "C" {
decltype(mmap) __real_mmap;
decltype(munmap) __real_munmap;

void* __wrap_mmap(void* address, std::size_t bytes, int protection, int flags, int descriptor, off_t offset) {
    if (qwenrt::test::next_fails()) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    ++qwenrt::test::live_mappings;
    return __real_mmap(address, bytes, protection, flags, descriptor, offset);
}

int __wrap_munmap(void* address, std::size_t bytes) {
    --qwenrt::test::live_mappings;
    return __real_munmap(address, bytes);
}
}
// NOLINTEND(readability-identifier-naming)
