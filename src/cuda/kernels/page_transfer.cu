// Pages of a layer whose cache the CPU holds, to and from the GPU's order. The host's side is read and written in whole
// lines, since it is across the bus.
#include "core/backend/host_cache.h"
#include "cuda/kernels/key_tiles.cuh"
#include "cuda/launch.cuh"

namespace qwenrt::cuda {
namespace {

constexpr int threads = 256;

__device__ __forceinline__ void copy_bytes(void* to, const void* from, int bytes) {
    for (int i = thread_index(); i < bytes / 16; i += threads) element<uint4>(to, i) = element<uint4>(from, i);
}

template <class T>
__device__ __forceinline__ void reorder(std::byte* own, std::byte* staged, bool are_keys, int head_size, bool to_host) {
    constexpr bool int8 = sizeof(T) == 1;
    for (int i = thread_index(); i < page_tokens * head_size; i += threads) {
        const int slot = i / head_size;
        const int place = i % head_size;
        const int dimension = int8 ? place / 2 + place % 2 * (head_size / 2) : place;
        T& theirs = element<T>(staged, are_keys ? key_index(head_size, slot, dimension) : value_index(slot, dimension));
        T& ours = element<T>(own, i);
        (to_host ? theirs : ours) = (to_host ? ours : theirs) ^ (int8 ? code_offset : 0);
    }
}

// A block has the keys or the values of one KV head of one page, with their scales and centre.
__global__ void __launch_bounds__(threads, 2)
    transfer_pages(const Attention attention, std::byte* host, const Page* pages, bool to_host) {
    await_previous_kernel();
    const PageLayout& layout = attention.layout;
    const bool are_keys = blockIdx.z == 0;
    std::byte* own =
        cached_head(attention, pages[blockIdx.x], static_cast<int>(blockIdx.y)) + (are_keys ? 0 : layout.values);
    host += own - attention.cache;
    const int row_bytes = are_keys ? layout.key_scales : layout.value_scales - layout.values;
    const int other_bytes = (are_keys ? layout.values : layout.bytes - layout.values) - row_bytes;
    auto* staged = reinterpret_cast<std::byte*>(shared_memory());

    copy_bytes((to_host ? host : own) + row_bytes, (to_host ? own : host) + row_bytes, other_bytes);
    if (!to_host) copy_bytes(staged, host, row_bytes);
    __syncthreads();
    if (are_keys ? layout.int8_keys : layout.int8_values) {
        reorder<std::uint8_t>(own, staged, are_keys, attention.head_size, to_host);
    } else {
        reorder<std::uint16_t>(own, staged, are_keys, attention.head_size, to_host);
    }
    __syncthreads();
    if (to_host) copy_bytes(host, staged, row_bytes);
}

}  // namespace

void launch_page_transfer(const Queue& queue, const Attention& attention, std::byte* host, std::span<const Page> pages,
                          cudaMemcpyKind direction) {
    if (pages.empty()) return;
    const dim3 blocks(static_cast<unsigned>(pages.size()), attention.kv_heads, 2);
    launch(queue, transfer_pages, {blocks, threads, sizeof(std::uint16_t) * page_tokens * attention.head_size},
           attention, host, pages.data(), direction == cudaMemcpyDeviceToHost);
}

}  // namespace qwenrt::cuda
