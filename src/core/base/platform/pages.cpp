#include "core/base/platform/pages.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "core/base/fail.h"
#include "core/base/numbers.h"

namespace qwenrt {

Pages::Pages(std::size_t bytes) {
    if (bytes == 0) return;
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
        fail(ErrorCode::out_of_memory, "cannot reserve {} MiB of memory; use a smaller context (-c) or model",
             bytes >> 20);
    }
    madvise(memory, bytes, MADV_HUGEPAGE);
    memory_ = {memory, Unmap{bytes}};
}

void Pages::Unmap::operator()(void* memory) const { munmap(memory, bytes); }

std::span<std::byte> PageArena::take(std::size_t bytes) {
    const std::size_t taken = round_up<std::size_t>(bytes, sysconf(_SC_PAGESIZE));
    if (taken > unused_.size()) {
        const std::size_t size = std::max<std::size_t>(taken, 256 << 20);
        unused_ = {mappings_.emplace_back(size).as(), size};
    }
    const std::span piece = unused_.first(bytes);
    unused_ = unused_.subspan(taken);
    return piece;
}

}  // namespace qwenrt
