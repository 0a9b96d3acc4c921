#include "tokenizer/jinja/memory.h"

#include "tokenizer/jinja/limits.h"

namespace qwenrt::jinja {
namespace {

constexpr std::size_t max_held_mib = 128;
constexpr std::size_t heap_overhead = 16;  // bytes for each allocation

thread_local std::size_t held_bytes = 0;

}  // namespace

void* allocate_counted(std::size_t bytes) {
    if (held_bytes + bytes + heap_overhead > max_held_mib << 20) {
        reject("rendering needs more than the limit of {} MiB of memory", max_held_mib);
    }
    void* memory = ::operator new(bytes);
    held_bytes += bytes + heap_overhead;
    return memory;
}

void free_counted(void* memory, std::size_t bytes) noexcept {
    held_bytes -= bytes + heap_overhead;
    ::operator delete(memory);
}

}  // namespace qwenrt::jinja
