// The KV cache, and the tables that tell kernels where a step's rows are in it.
#pragma once

#include <vector>

#include "cuda/kernels.h"
#include "cuda/runtime.h"
#include "cuda/scratch.h"

namespace qwenrt::cuda {

// Decode rows come first.
struct RowCounts {
    int decode = 0;
    int all = 0;

    bool operator==(const RowCounts&) const = default;
};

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
    PagedAttention(const DeviceShape& shape, const Rope& rope, const ScratchSizes& sizes, Tier tier,
                   const Stream& stream);

    // Uploads the tables. For decode rows alone, their addresses depend on nothing but the number of rows.
    void begin_step(const Batch& batch);
    [[nodiscard]] const RowEntry* row_entries() const { return tables_.rows; }

    void attend(const Queue& queue, int layer, const DeviceAttention& weights, RowCounts rows, const float* qkv,
                float* heads) const;
    void copy_page(Page from, Page to) const;

private:
    void add_segment(const Segment& segment);
    void add_tiles(int first_row, int rows, int first_position, int tile_queries);
    [[nodiscard]] std::byte* page_at(int layer, Page page) const;
    [[nodiscard]] std::size_t page_bytes() const {
        return std::size_t{1} * shape_.kv_heads * shape_.page_layout().bytes;
    }

    DeviceShape shape_;
    float rope_magnitude_;
    int prompt_tile_queries_;
    const Stream& stream_;
    DeviceMemory cache_;
    DeviceMemory frequencies_;
    DeviceMemory partials_;
    DeviceMemory table_memory_;

    std::vector<RowEntry> rows_;
    std::vector<QueryTile> tiles_;
    std::vector<Page> pages_;
    int decode_tiles_ = 0;
    std::vector<std::byte> table_bytes_;
    StepTables tables_{};
};

}  // namespace qwenrt::cuda
