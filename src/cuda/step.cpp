#include "cuda/step.h"

#include <algorithm>
#include <bit>

#include "core/backend/buffer_sizes.h"
#include "core/base/fail.h"
#include "cuda/kernels.h"

namespace qwenrt::cuda {
namespace {

constexpr std::size_t least_upload_bytes = 4096;

}  // namespace

Step::Step(const DeviceShape& shape, const Hardware& hardware, const ScratchSizes& sizes)
    : shape_(shape),
      hardware_(hardware),
      host_(sizes.step_tables),
      device_(sizes.step_tables, "page tables"),
      mark_of_run_(ceil_div(shape.vocabulary_rows, run_tokens)) {}

void Step::begin(const Batch& batch) {
    rows_.clear();
    queries_.clear();
    states_.clear();
    tiles_.clear();
    pages_.clear();
    decode_tiles_ = 0;
    prompt_tile_queries_ =
        cuda::prompt_tile_queries(hardware_, shape_, batch.rows() * (shape_.heads / shape_.kv_heads));
    for (const Token token : batch.tokens) rows_.push_back({.token = token});
    for (std::size_t index = 0; index < batch.outputs.size(); ++index) rows_[index].kept_row = batch.outputs[index].row;
    if (runs_delta_net(shape_)) add_states(batch);
    if (runs_attention(shape_)) {
        for (const Segment& segment : batch.segments) add_segment(segment);
    }
    // Later queries see more keys. Started first, they leave no long tail.
    std::reverse(tiles_.begin() + decode_tiles_, tiles_.end());
    if (shape_.max_outputs > 0) {
        for (const Output& output : batch.outputs) add_query(output.query);
    }

    std::size_t size = 0;
    const auto append = [&]<class T>(const std::vector<T>& table) {
        const auto bytes = std::as_bytes(std::span(table));
        if (size + bytes.size() > host_.bytes()) {
            fail(ErrorCode::invalid_argument, "a step of {} rows names {} pages, and the cache has {}", batch.rows(),
                 pages_.size(), shape_.pages);
        }
        std::ranges::copy(bytes, host_.data() + size);
        return reinterpret_cast<const T*>(device_.data() + std::exchange(size, size + bytes.size()));
    };
    tables_ = {.rows = append(rows_),
               .queries = append(queries_),
               .states = append(states_),
               .tiles = append(tiles_),
               .pages = append(pages_)};
    upload_bytes_ = std::min(std::max(std::bit_ceil(size), least_upload_bytes), host_.bytes());
}

void Step::upload(const Stream& stream) const {
    stream.copy(device_.data(), host_.data(), upload_bytes_, cudaMemcpyHostToDevice);
}

void Step::add_segment(const Segment& segment) {
    const bool decodes = segment.kind == RowKind::decode;
    for (int row = segment.first_row; row < segment.first_row + segment.rows; ++row) {
        RowEntry& entry = rows_[row];
        entry.position = segment.first_position + row - segment.first_row;
        entry.page = segment.pages[entry.position / page_tokens];
        entry.page_table = static_cast<int>(pages_.size());
        entry.first_new = segment.first_position;
        if (!decodes) continue;
        entry.splits_end = (row > 0 ? rows_[row - 1].splits_end : 0) + KeySplits(entry.position + 1).count;
        if (!fuses_decode_attention(hardware_.tier, shape_.head_size))
            add_tiles(row, 1, entry.position, decode_tile_queries);
    }
    if (decodes) {
        decode_tiles_ = static_cast<int>(tiles_.size());
    } else {
        add_tiles(segment.first_row, segment.rows, segment.first_position, prompt_tile_queries_);
    }
    const auto used = segment.pages.first(ceil_div(segment.first_position + segment.rows, page_tokens));
    pages_.insert(pages_.end(), used.begin(), used.end());
}

// The table's length must not depend on how decode rows fall into segments, or the graph would.
void Step::add_states(const Batch& batch) {
    std::size_t decode_rows = 0;
    int prepared = 0;
    for (const Segment& segment : batch.segments) {
        const bool decodes = segment.kind == RowKind::decode;
        if (!decodes) states_.resize(std::max(states_.size(), decode_rows));
        states_.push_back({segment.state, segment.first_row, segment.first_position,
                           segment.first_position + segment.rows, prepared});
        if (decodes) {
            decode_rows += segment.rows;
        } else {
            prepared = states_.back().prepared_end();
        }
    }
    states_.resize(std::max(states_.size(), decode_rows));
}

// Before the segment's pages are added.
void Step::add_tiles(int first_row, int rows, int first_position, int tile_queries) {
    const int queries = rows * (shape_.heads / shape_.kv_heads);
    for (int first = 0; first < queries; first += tile_queries) {
        tiles_.push_back({first_row, first_position, static_cast<int>(pages_.size()), first,
                          std::min(tile_queries, queries - first)});
    }
}

// After all pages are added.
void Step::add_query(const RowQuery& query) {
    if (query.top_k == 0) return queries_.push_back({});
    if (query.top_k > max_candidates || query.bias.size() > max_biases) {
        fail(ErrorCode::invalid_argument, "a row asks for {} candidates with {} biases, and the limits are {} and {}",
             query.top_k, query.bias.size(), max_candidates, max_biases);
    }
    marks_.clear();
    for (const Token token : query.penalized) marks_of(token).penalized |= 1U << token % run_tokens;
    for (const auto& [token, bias] : query.bias) {
        RunMarks& marks = marks_of(token);
        if (marks.biased == 0) marks.first_bias = static_cast<int>(pages_.size());
        (bias == ban ? marks.banned : marks.biased) |= 1U << token % run_tokens;
        if (bias != ban) pages_.push_back(std::bit_cast<Page>(bias));
    }
    const std::size_t first_mark = pages_.size();
    pages_.resize(first_mark + marks_.size() * sizeof(RunMarks) / sizeof(Page));
    std::ranges::copy(std::as_bytes(std::span(marks_)), reinterpret_cast<std::byte*>(pages_.data() + first_mark));
    queries_.push_back({query.top_k, query.real_tokens, query.repeat_penalty, static_cast<int>(first_mark),
                        static_cast<int>(marks_.size()), query.allowed.empty() ? 0 : 1});
}

RunMarks& Step::marks_of(Token token) {
    const int run = token / run_tokens;
    int& index = mark_of_run_[run];
    if (index >= std::ssize(marks_) || marks_[index].run != run) {
        index = static_cast<int>(marks_.size());
        marks_.push_back({run});
    }
    return marks_[index];
}

}  // namespace qwenrt::cuda
