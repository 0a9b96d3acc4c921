#include "cuda/attention.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/base/numbers.h"

namespace qwenrt::cuda {

DeviceAttention::DeviceAttention(const AttentionSource& source, std::uint64_t new_id, const Stream& stream)
    : id(new_id),
      query_norm(device_copy(source.query_norm, "a norm", stream)),
      key_norm(device_copy(source.key_norm, "a norm", stream)),
      norm_epsilon(source.norm_epsilon),
      key_centre(device_copy(source.key_centre, "the keys' centre", stream)) {}

PagedAttention::PagedAttention(const DeviceShape& shape, const Rope& rope, const ScratchSizes& sizes, Tier tier,
                               const Stream& stream)
    : shape_(shape),
      rope_magnitude_(rope.magnitude),
      prompt_tile_queries_(prompt_tile_queries(tier, shape.head_size)),
      stream_(stream),
      cache_(shape.cache_bytes(), "the KV cache"),
      frequencies_(device_copy(rope.frequencies, "RoPE's frequencies", stream)),
      partials_(sizes.partial_heads, "partial attention"),
      table_memory_(sizes.step_tables, "page tables") {}

void PagedAttention::begin_step(const Batch& batch) {
    rows_.clear();
    tiles_.clear();
    pages_.clear();
    decode_tiles_ = 0;
    for (const Token token : batch.tokens) rows_.push_back({.token = token});
    for (std::size_t index = 0; index < batch.outputs.size(); ++index) rows_[index].kept_row = batch.outputs[index].row;
    if (cache_.bytes() != 0) {
        for (const Segment& segment : batch.segments) add_segment(segment);
    }
    // Later queries see more keys. Started first, they leave no long tail.
    std::reverse(tiles_.begin() + decode_tiles_, tiles_.end());

    table_bytes_.clear();
    const auto append = [&]<class T>(const std::vector<T>& table) {
        const auto* address = reinterpret_cast<const T*>(table_memory_.data() + table_bytes_.size());
        const auto bytes = std::as_bytes(std::span(table));
        table_bytes_.insert(table_bytes_.end(), bytes.begin(), bytes.end());
        return address;
    };
    tables_ = {.rows = append(rows_), .tiles = append(tiles_), .pages = append(pages_)};
    if (table_bytes_.size() > table_memory_.bytes()) {
        fail(ErrorCode::invalid_argument, "a step of {} rows names {} pages, and the stage has {}", batch.rows(),
             pages_.size(), shape_.pages);
    }
    stream_.upload<std::byte>(table_memory_.data(), table_bytes_);
}

void PagedAttention::add_segment(const Segment& segment) {
    for (int row = 0; row < segment.rows; ++row) {
        RowEntry& entry = rows_[segment.first_row + row];
        entry.position = segment.first_position + row;
        entry.page = segment.pages[entry.position / page_tokens];
        if (segment.kind == RowKind::decode) add_tiles(segment.first_row + row, 1, entry.position, decode_tile_queries);
    }
    if (segment.kind == RowKind::decode) {
        decode_tiles_ = static_cast<int>(tiles_.size());
    } else {
        add_tiles(segment.first_row, segment.rows, segment.first_position, prompt_tile_queries_);
    }
    const auto used = segment.pages.first(ceil_div(segment.first_position + segment.rows, page_tokens));
    pages_.insert(pages_.end(), used.begin(), used.end());
}

// Before the segment's pages are added.
void PagedAttention::add_tiles(int first_row, int rows, int first_position, int tile_queries) {
    const int queries = rows * (shape_.heads / shape_.kv_heads);
    for (int first = 0; first < queries; first += tile_queries) {
        tiles_.push_back({first_row, first_position, static_cast<int>(pages_.size()), first,
                          std::min(tile_queries, queries - first)});
    }
}

void PagedAttention::attend(const Queue& queue, int layer, const DeviceAttention& weights, RowCounts rows,
                            const float* qkv, float* heads) const {
    const Attention attention{tables_,      heads,           page_at(layer, 0), shape_.page_layout(),
                              shape_.heads, shape_.kv_heads, shape_.head_size};
    const HeadTurns turns{frequencies_.data<float>(),
                          rope_magnitude_,
                          shape_.qk_norm,
                          weights.query_norm.data<float>(),
                          weights.key_norm.data<float>(),
                          weights.norm_epsilon,
                          weights.key_centre.data<float>()};
    launch_rope(queue, attention, turns, qkv, rows.all);
    for (int first = 0; first < rows.decode; first += split_rows) {
        launch_decode_attention(queue, attention, first, std::min(split_rows, rows.decode - first),
                                partials_.data<float>());
    }
    launch_prompt_attention(queue, attention, decode_tiles_, static_cast<int>(tiles_.size()) - decode_tiles_);
}

void PagedAttention::copy_page(Page from, Page to) const {
    for (int layer = 0; layer < shape_.layers; ++layer) {
        stream_.copy(page_at(layer, to), page_at(layer, from), page_bytes(), cudaMemcpyDeviceToDevice);
    }
}

std::byte* PagedAttention::page_at(int layer, Page page) const {
    return cache_.data() + (static_cast<std::size_t>(layer) * shape_.pages + page) * page_bytes();
}

}  // namespace qwenrt::cuda
