#include "cpu/attention_runner.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

namespace qwenrt::cpu {
namespace {

constexpr int tile_tokens = 16;
constexpr int span_pages = 4;
static_assert(page_tokens % tile_tokens == 0);

// A thread's scratch is its queries, a span's partials, and the merged partials.
constexpr int thread_buffers = 3;

int span_count(int position) { return position / (span_pages * page_tokens) + 1; }

// Enough to split one token at the full context, or several short sequences.
std::size_t shared_partial_rows(const DeviceShape& shape) {
    return static_cast<std::size_t>(shape.heads) * (shape.sequence_pages() / span_pages + 64);
}

// The cosines, then the sines.
void find_turn(const Rope& rope, int position, float* out) {
    const std::size_t half = rope.frequencies.size();
    for (std::size_t i = 0; i < half; ++i) {
        const float angle = static_cast<float>(position) * rope.frequencies[i];
        out[i] = std::cos(angle) * rope.magnitude;
        out[half + i] = std::sin(angle) * rope.magnitude;
    }
}

}  // namespace

AttentionRunner::AttentionRunner(const DeviceShape& shape, const Rope& rope, const Kernels& kernels, ThreadPool& pool)
    : shape_(shape),
      rope_(rope),
      kernels_(kernels.attention),
      pool_(pool),
      layout_{shape.head_size},
      page_layout_(shape.page_layout()),
      cache_(shape.cache_bytes()),
      turns_(sizeof(float) * shape.max_rows * shape.head_size),
      shared_partials_(sizeof(float) * shared_partial_rows(shape) * layout_.floats()),
      thread_scratch_(sizeof(float) * pool.threads() * thread_buffers * tile_tokens * group() * layout_.floats()) {}

std::uint64_t AttentionRunner::scratch_bytes(const DeviceShape& shape) {
    return sizeof(float) * (shape.max_rows + shared_partial_rows(shape)) * PartialLayout{shape.head_size}.floats();
}

std::byte* AttentionRunner::cache(Page page, int layer, int kv_head) const {
    const std::size_t head_bytes = page_layout_.bytes;
    return host_cache().at(page, layer, shape_.kv_heads * head_bytes) + kv_head * head_bytes;
}

const float* AttentionRunner::queries_of(const Layer& layer, int row) const {
    return layer.qkv + static_cast<std::size_t>(row) * shape_.qkv_width() + shape_.gate_width();
}

float* AttentionRunner::turn(int row) const {
    return turns_.as<float>() + static_cast<std::size_t>(row) * shape_.head_size;
}

float* AttentionRunner::shared_partials(const Task& task) const {
    const Tile& tile = tiles_[task.tile];
    const std::size_t span = task.kv_head * span_count(tile.first_position) + task.span;
    return shared_partials_.as<float>() + (tile.first_partial + span * tile.tokens * group()) * layout_.floats();
}

float* AttentionRunner::thread_scratch(int thread, int index) const {
    return thread_scratch_.as<float>() + layout_.floats() * tile_tokens * group() * (thread * thread_buffers + index);
}

void AttentionRunner::copy_page(Page from, Page to) {
    if (from != to) std::copy(cache(from, 0, 0), cache(from + 1, 0, 0), cache(to, 0, 0));
}

void AttentionRunner::begin_step(const Batch& batch) {
    if (shape_.layers == 0) return;
    cut_tiles(batch);
    pool_.run(static_cast<int>(tiles_.size()), [&](int index, int /*thread*/) {
        const Tile& tile = tiles_[index];
        for (int token = 0; token < tile.tokens; ++token) {
            find_turn(rope_, tile.first_position + token, turn(tile.first_row + token));
        }
    });
}

void AttentionRunner::cut_tiles(const Batch& batch) {
    tiles_.clear();
    std::size_t partial_rows = 0;
    for (const Segment& segment : batch.segments) {
        for (int done = 0; done < segment.rows; done += tiles_.back().tokens) {
            const int position = segment.first_position + done;
            const int tokens = std::min(segment.rows - done, tile_tokens - position % tile_tokens);
            tiles_.push_back({segment.first_row + done, tokens, position, segment.pages, partial_rows});
            partial_rows += static_cast<std::size_t>(span_count(position)) * tokens * shape_.heads;
        }
    }

    // There are only 2 to 4 KV heads, so a small step has too few tasks unless its spans are shared out too.
    const int tiles = static_cast<int>(tiles_.size());
    const bool split = tiles * shape_.kv_heads < 4 * pool_.threads() && partial_rows <= shared_partial_rows(shape_) &&
                       partial_rows > static_cast<std::size_t>(batch.rows()) * shape_.heads;
    whole_tasks_.clear();
    span_tasks_.clear();
    for (int kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
        // Later tiles see more keys. Starting with those leaves short tasks for the end.
        for (int tile = tiles - 1; tile >= 0; --tile) {
            whole_tasks_.push_back({tile, kv_head, 0});
            for (int span = 0; split && span < span_count(tiles_[tile].first_position); ++span) {
                span_tasks_.push_back({tile, kv_head, span});
            }
        }
    }
}

// QK-norm and RoPE in the model's order, times `factor`, and mixed if the keys are.
void AttentionRunner::turn_head(const float* head, int row, const std::vector<float>& norm, float epsilon, float factor,
                                float* out) const {
    const int head_size = shape_.head_size;
    if (shape_.qk_norm == QkNorm::before_rope) {
        kernels_.normalize(head, norm.data(), epsilon, 1, head_size, out);
        head = out;
    }
    const bool norm_follows = shape_.qk_norm == QkNorm::after_rope;
    kernels_.rotate(head, turn(row), norm_follows ? 1 : factor, head_size, out);
    if (norm_follows) kernels_.normalize(out, norm.data(), epsilon, factor, head_size, out);
    if (page_layout_.int8_keys) kernels_.mix(out, head_size);
}

void AttentionRunner::write_cache(const Tile& tile, const Layer& layer) const {
    const int head_size = shape_.head_size;
    const AttentionSource& weights = layer.weights;
    const int first_slot = tile.first_position % page_tokens;
    const bool has_centre = !weights.key_centre.empty();
    float page_turn[max_head_size];
    float centre[max_head_size];
    if (page_layout_.int8_keys) std::fill_n(centre, head_size, 0.0F);
    if (has_centre) find_turn(rope_, tile.first_position - first_slot, page_turn);

    for (int kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
        std::byte* page = cache(tile.pages[tile.first_position / page_tokens], layer.index, kv_head);
        if (has_centre) {
            kernels_.rotate(weights.key_centre.data() + kv_head * head_size, page_turn, 1, head_size, centre);
            kernels_.mix(centre, head_size);
        }
        for (int token = 0; token < tile.tokens; ++token) {
            const float* key = queries_of(layer, tile.first_row + token) + shape_.query_width() + kv_head * head_size;
            float turned[max_head_size];
            turn_head(key, tile.first_row + token, weights.key_norm, weights.norm_epsilon, 1, turned);
            kernels_.write_slot(
                {page_layout_, page, first_slot + token, head_size, turned, centre, key + shape_.kv_width()});
        }
    }
}

void AttentionRunner::rotate_queries(const Task& task, const Layer& layer, float* queries) const {
    const Tile& tile = tiles_[task.tile];
    const int head_size = shape_.head_size;
    const float factor = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(head_size));
    for (int row = tile.first_row; row < tile.first_row + tile.tokens; ++row) {
        const float* head = queries_of(layer, row) + task.kv_head * group() * head_size;
        for (int i = 0; i < group(); ++i, head += head_size, queries += head_size) {
            turn_head(head, row, layer.weights.query_norm, layer.weights.norm_epsilon, factor, queries);
        }
    }
}

void AttentionRunner::attend_span(const Task& task, int layer, const float* queries, float* partials) const {
    const Tile& tile = tiles_[task.tile];
    const int rows = tile.tokens * group();
    std::fill_n(partials, rows * layout_.floats(), 0.0F);
    for (int row = 0; row < rows; ++row) {
        partials[row * layout_.floats() + layout_.largest()] = -std::numeric_limits<float>::infinity();
    }
    const int last_page = tile.first_position / page_tokens;
    for (int page = task.span * span_pages; page < (task.span + 1) * span_pages && page <= last_page; ++page) {
        kernels_.visit_page({.layout = page_layout_,
                             .page = cache(tile.pages[page], layer, task.kv_head),
                             .next_page = cache(tile.pages[std::min(page + 1, last_page)], layer, task.kv_head),
                             .queries = queries,
                             .partials = partials,
                             .head_size = shape_.head_size,
                             .tokens = tile.tokens,
                             .group = group(),
                             .visible = tile.first_position + 1 - page * page_tokens});
    }
}

void AttentionRunner::finish(const Task& task, const float* partials, const Layer& layer) const {
    const Tile& tile = tiles_[task.tile];
    const int head_size = shape_.head_size;
    const int first = task.kv_head * group() * head_size;
    for (int row = tile.first_row; row < tile.first_row + tile.tokens; ++row) {
        float* heads = layer.heads + static_cast<std::size_t>(row) * shape_.query_width() + first;
        for (int i = 0; i < group(); ++i, partials += layout_.floats())
            kernels_.finish_partial(partials, head_size, heads + i * head_size);
        if (shape_.gates_attention)
            kernels_.gate(queries_of(layer, row) - shape_.gate_width() + first, group() * head_size, heads);
    }
}

void AttentionRunner::run(const Layer& layer) {
    pool_.run(static_cast<int>(tiles_.size()), [&](int tile, int /*thread*/) { write_cache(tiles_[tile], layer); });
    if (layer.only_caches) return;
    if (span_tasks_.empty()) {
        run_whole(layer);
    } else {
        run_split(layer);
    }
}

void AttentionRunner::run_whole(const Layer& layer) {
    pool_.run(static_cast<int>(whole_tasks_.size()), [&](int index, int thread) {
        Task task = whole_tasks_[index];
        const Tile& tile = tiles_[task.tile];
        float* queries = thread_scratch(thread, 0);
        float* merged = thread_scratch(thread, 1);
        float* later = thread_scratch(thread, 2);
        rotate_queries(task, layer, queries);
        attend_span(task, layer.index, queries, merged);
        while (++task.span < span_count(tile.first_position)) {
            attend_span(task, layer.index, queries, later);
            kernels_.merge_partials(merged, later, tile.tokens * group(), shape_.head_size);
        }
        finish(task, merged, layer);
    });
}

void AttentionRunner::run_split(const Layer& layer) {
    pool_.run(static_cast<int>(span_tasks_.size()), [&](int index, int thread) {
        const Task& task = span_tasks_[index];
        float* queries = thread_scratch(thread, 0);
        rotate_queries(task, layer, queries);
        attend_span(task, layer.index, queries, shared_partials(task));
    });
    pool_.run(static_cast<int>(whole_tasks_.size()), [&](int index, int /*thread*/) {
        Task task = whole_tasks_[index];
        const Tile& tile = tiles_[task.tile];
        float* merged = shared_partials(task);
        while (++task.span < span_count(tile.first_position)) {
            kernels_.merge_partials(merged, shared_partials(task), tile.tokens * group(), shape_.head_size);
        }
        finish(task, merged, layer);
    });
}

}  // namespace qwenrt::cpu
