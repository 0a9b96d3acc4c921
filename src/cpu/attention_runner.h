#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "core/backend/host_weights.h"
#include "core/base/platform/pages.h"
#include "cpu/kernels.h"
#include "cpu/thread_pool.h"

namespace qwenrt::cpu {

// Owns the KV cache, and spreads attention over the threads.
//
// A row attends to spans of keys at fixed absolute positions, each with its own softmax, and merges them in order.
// Whether one thread takes all of a row's spans or several share them, the arithmetic is the same.
class AttentionRunner {
public:
    AttentionRunner(const DeviceShape& shape, const Rope& rope, const Kernels& kernels, ThreadPool& pool);

    static std::uint64_t scratch_bytes(const DeviceShape& shape);

    struct Layer {
        int index;
        const AttentionSource& weights;
        const float* qkv;
        float* heads;
        bool only_caches = false;
    };

    void begin_step(const Batch& batch);
    void run(const Layer& layer);
    void copy_page(Page from, Page to);
    [[nodiscard]] HostCache host_cache() const { return {cache_.as(), shape_.layers}; }

private:
    // Neighbouring tokens of one sequence, all in one page. With the query heads of one KV head, they are the rows
    // of one small product, so that the cache is read once for all of them.
    struct Tile {
        int first_row;
        int tokens;
        int first_position;
        std::span<const Page> pages;
        std::size_t first_partial;  // in `shared_partials_`, as [KV head][span][row]
    };
    struct Task {
        int tile;
        int kv_head;
        int span;
    };

    [[nodiscard]] int group() const { return shape_.heads / shape_.kv_heads; }
    [[nodiscard]] std::byte* cache(Page page, int layer, int kv_head) const;
    [[nodiscard]] const float* queries_of(const Layer& layer, int row) const;
    [[nodiscard]] float* turn(int row) const;
    [[nodiscard]] float* shared_partials(const Task& task) const;
    [[nodiscard]] float* thread_scratch(int thread, int index) const;

    void cut_tiles(const Batch& batch);
    void turn_head(const float* head, int row, const std::vector<float>& norm, float epsilon, float factor,
                   float* out) const;
    void write_cache(const Tile& tile, const Layer& layer) const;
    void rotate_queries(const Task& task, const Layer& layer, float* queries) const;
    void attend_span(const Task& task, int layer, const float* queries, float* partials) const;
    void finish(const Task& task, const float* partials, const Layer& layer) const;
    void run_whole(const Layer& layer);
    void run_split(const Layer& layer);

    const DeviceShape& shape_;
    const Rope& rope_;
    const AttentionKernels& kernels_;
    ThreadPool& pool_;
    PartialLayout layout_;
    PageLayout page_layout_;
    Pages cache_;
    Pages turns_;  // [row][cosines, sines]
    Pages shared_partials_;
    Pages thread_scratch_;
    std::vector<Tile> tiles_;
    std::vector<Task> whole_tasks_;
    std::vector<Task> span_tasks_;  // empty unless the step is split
};

}  // namespace qwenrt::cpu
