#include "cuda/attention.h"

#include <algorithm>

namespace qwenrt::cuda {

DeviceAttention::DeviceAttention(const AttentionSource& source, std::uint64_t new_id, const Stream& stream)
    : id(new_id),
      query_norm(device_copy(source.query_norm, "a norm", stream)),
      key_norm(device_copy(source.key_norm, "a norm", stream)),
      norm_epsilon(source.norm_epsilon),
      key_centre(device_copy(source.key_centre, "the keys' centre", stream)) {}

PagedAttention::PagedAttention(const DeviceShape& shape, const Rope& rope, const ScratchSizes& sizes,
                               const Queue& queue, const Stream& stream, const Step& step, std::byte* work)
    : shape_(shape),
      rope_magnitude_(rope.magnitude),
      queue_(queue),
      stream_(stream),
      step_(step),
      partials_(reinterpret_cast<float*>(work)),
      cache_(shape.cache_bytes(), "the KV cache"),
      frequencies_(device_copy(rope.frequencies, "RoPE's frequencies", stream)),
      arrivals_(device_copy(std::vector<std::byte>(sizes.arrivals), "attention's counters", stream)) {}

std::byte* PagedAttention::page_at(int layer, Page page) const {
    return cache_.data() + (static_cast<std::size_t>(layer) * shape_.pages + page) * shape_.page_bytes();
}

Attention PagedAttention::over(std::byte* cache, const float* qkv, float* heads) const {
    const int gate_heads = shape_.gates_attention ? shape_.heads : 0;
    return {step_.tables(), qkv,          heads,           cache,           shape_.page_layout(),
            gate_heads,     shape_.heads, shape_.kv_heads, shape_.head_size};
}

RopeSettings PagedAttention::rope_of(const DeviceAttention& weights) const {
    return {.frequencies = frequencies_.data<float>(),
            .magnitude = rope_magnitude_,
            .qk_norm = shape_.qk_norm,
            .query_norm = weights.query_norm.data<float>(),
            .key_norm = weights.key_norm.data<float>(),
            .norm_epsilon = weights.norm_epsilon,
            .key_centre = weights.key_centre.data<float>()};
}

void PagedAttention::attend_decode_rows(const Attention& attention, const DeviceAttention& weights, int rows) const {
    if (fuses_decode_attention(queue_.hardware.tier, shape_.head_size)) {
        for (int first = 0; first < rows; first += fused_rows) {
            launch_fused_attention(queue_, {attention, rope_of(weights), first, std::min(fused_rows, rows - first),
                                            most_key_splits(shape_), partials_, arrivals_.data<unsigned>()});
        }
        return;
    }
    launch_rope(queue_, attention, rope_of(weights), nullptr, 0, rows);
    for (int first = 0; first < rows; first += split_rows) {
        launch_decode_attention(queue_, attention, first, std::min(split_rows, rows - first), partials_);
    }
}

void PagedAttention::cache_prompt_rows(const Attention& attention, const DeviceAttention& weights, const float* bias,
                                       RowCounts rows) const {
    launch_rope(queue_, attention, rope_of(weights), bias, rows.decode, rows.all - rows.decode);
}

void PagedAttention::attend_prompt_rows(const Attention& attention, const DeviceAttention& weights, const float* bias,
                                        RowCounts rows) const {
    cache_prompt_rows(attention, weights, bias, rows);
    launch_prompt_attention(queue_, attention, step_.prompt_tile_queries(), step_.decode_tiles(), step_.prompt_tiles());
}

void PagedAttention::copy_page(Page from, Page to) const {
    for (int layer = 0; layer < shape_.layers; ++layer) {
        stream_.copy(page_at(layer, to), page_at(layer, from), shape_.page_bytes(), cudaMemcpyDeviceToDevice);
    }
}

}  // namespace qwenrt::cuda
