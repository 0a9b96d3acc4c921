// A batch as kernels read it. It lives at a fixed address, so that one graph serves every token and depth.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/backend/batch.h"
#include "core/base/numbers.h"

namespace qwenrt::cuda {

// Decode rows come first.
struct RowCounts {
    int decode = 0;
    int all = 0;

    bool operator==(const RowCounts&) const = default;
};

struct RowEntry {
    Token token;
    int position;
    Page page;       // that holds `position`
    int kept_row;    // the row that KeepOutputRowsOp moves here
    int page_table;  // the index of the segment's first page in StepTables::pages
    int first_new;   // the first position of the segment
    int splits_end;  // the KeySplits of decode rows up to and with this one
};

// How blocks of tensor-core decode attention share a row's keys. It depends on the row's own length alone. Splits
// are whole pages, so the block that reads a page's centre is one that writes it.
struct KeySplits {
    static constexpr int most = 32;
    static constexpr int least_keys = 256;

    constexpr explicit KeySplits(int length)
        : keys_each(std::max(int{least_keys}, round_up(ceil_div(length, int{most}), int{page_tokens}))),
          count(ceil_div(length, keys_each)) {}

    int keys_each;
    int count;
};

// Queries of one segment that one block attends for, once for each KV head. A segment's queries are numbered
// row * group + head, where `group` heads share a KV head.
struct QueryTile {
    int first_row;       // of the segment
    int first_position;  // of the segment
    int page_table;
    int first_query;
    int queries;
};

// A segment, as DeltaNet needs it. It runs the positions from use.from to `end`. An entry of zeros has none.
struct StateEntry {
    StateUse use;
    int first_row;
    int first_position;
    int end;
    int first_prepared;  // the positions that the prompts before this one run

    [[nodiscard]] constexpr int prepared_end() const { return first_prepared + end - use.from; }
};

// What one position does to one value head's S.
struct alignas(16) DeltaRates {
    float decay;
    float update;
};

// A prompt's position is prepared as its queries, keys and values, and then the DeltaRates of each value head.
constexpr int prepared_width(const DeltaNetShape& shape) {
    return shape.channels() + shape.value_heads * int{sizeof(DeltaRates) / sizeof(float)};
}

// The search for candidates takes the vocabulary in runs of this many tokens.
inline constexpr int run_tokens = 32;

// Of a run in which a token is adjusted, with a bit for each.
struct RunMarks {
    int run;
    std::uint32_t penalized;
    std::uint32_t banned;
    std::uint32_t biased;
    int first_bias;  // the biases of the marked tokens follow one another
};

// An output's RowQuery. Its indices, and those of its marks, count words from the start of StepTables::pages.
struct QueryEntry {
    int count;
    int real_tokens;
    float repeat_penalty;
    int first_mark;
    int marks;
    int has_mask;
};

struct StepTables {
    const RowEntry* rows;
    const QueryEntry* queries;
    const StateEntry* states;  // as many as there are decode rows, and then the prompts'
    const QueryTile* tiles;    // those of decode rows first
    const Page* pages;         // and after them the queries' biases and marks
};

}  // namespace qwenrt::cuda
