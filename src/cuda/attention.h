// The KV cache, and the launches of attention over it.
#pragma once

#include <span>

#include "cuda/kernels.h"
#include "cuda/runtime.h"
#include "cuda/scratch.h"
#include "cuda/step.h"

namespace qwenrt::cuda {

struct DeviceAttention final : AttentionWeights {
    DeviceAttention(const AttentionSource& source, std::uint64_t new_id, const Stream& stream);

    std::uint64_t id;  // unlike an address, never used again
    DeviceMemory query_norm;
    DeviceMemory key_norm;
    float norm_epsilon;
    DeviceMemory key_centre;
};

class PagedAttention {
public:
    // `work` is the executor's.
    PagedAttention(const DeviceShape& shape, const Rope& rope, const ScratchSizes& sizes, const Queue& queue,
                   const Stream& stream, const Step& step, std::byte* work);

    [[nodiscard]] std::byte* page_at(int layer, Page page) const;
    // `cache` is a layer's first page.
    [[nodiscard]] Attention over(std::byte* cache, const float* qkv, float* heads) const;

    void attend_decode_rows(const Attention& attention, const DeviceAttention& weights, int rows) const;
    // `bias` is one that qkv still lacks, or null.
    void attend_prompt_rows(const Attention& attention, const DeviceAttention& weights, const float* bias,
                            RowCounts rows) const;
    // The first half of that.
    void cache_prompt_rows(const Attention& attention, const DeviceAttention& weights, const float* bias,
                           RowCounts rows) const;
    void copy_page(Page from, Page to) const;

private:
    [[nodiscard]] RopeSettings rope_of(const DeviceAttention& weights) const;

    DeviceShape shape_;
    float rope_magnitude_;
    const Queue& queue_;
    const Stream& stream_;
    const Step& step_;
    float* partials_;
    DeviceMemory cache_;
    DeviceMemory frequencies_;
    DeviceMemory arrivals_;
};

}  // namespace qwenrt::cuda
