// Requests for memory that a kernel is about to read.
#pragma once

namespace qwenrt::cpu {
namespace {

enum class Cache { l1 = 3, l2 = 2 };  // as __builtin_prefetch counts locality

// Always inlined: GCC sees no effect in a function that only prefetches, and drops calls to it.
template <std::size_t Bytes, Cache Into = Cache::l1>
[[gnu::always_inline]] inline void prefetch(const void* first) {
    QWENRT_UNROLL
    for (std::size_t offset = 0; offset < Bytes; offset += 64) {
        __builtin_prefetch(static_cast<const char*>(first) + offset, 0, static_cast<int>(Into));
    }
}

// How far ahead of their use weights are requested, in bytes.
constexpr std::size_t prefetch_distance = 4096;
constexpr std::size_t l2_distance = 1024;

// Keeps pace with an ordered stream that is reading `Bytes` at `now`, but has memory see four: each later block of four
// pages goes into L2 a line from each page in turn. A request in order, `l2_distance` ahead, must take them on to L1.
template <std::size_t Bytes>
[[gnu::always_inline]] inline void prefetch_across_pages(const std::byte* now) {
    constexpr std::size_t line_bytes = 64, page_bytes = 4096, pages = 4, block_bytes = pages * page_bytes;
    QWENRT_UNROLL
    for (std::size_t offset = 0; offset < Bytes; offset += line_bytes) {
        const std::byte* ahead = now + offset + block_bytes * 3 / 2;
        const std::size_t in_block = reinterpret_cast<std::uintptr_t>(ahead) % block_bytes;
        const std::size_t turn = in_block / line_bytes;
        prefetch<line_bytes, Cache::l2>(ahead - in_block + turn % pages * page_bytes + turn / pages * line_bytes);
    }
}

}  // namespace
}  // namespace qwenrt::cpu
