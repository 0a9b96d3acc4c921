// The work of one step: rows from any number of sequences.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/backend/recurrent_state.h"
#include "core/backend/row_query.h"

namespace qwenrt {

inline constexpr int page_tokens = 64;
using Page = std::int32_t;

// CUDA picks its kernels by this mark, so that a decode row's result does not depend on its neighbours.
enum class RowKind { decode, prompt };

// Consecutive positions of one sequence.
struct Segment {
    RowKind kind = RowKind::prompt;
    int first_row = 0;
    int rows = 0;
    int first_position = 0;
    // Position p lives in slot p % page_tokens of pages[p / page_tokens]. Later slots may hold anything.
    // There are no more of them than the cache has.
    std::span<const Page> pages;
    StateUse state = {};  // for a model with DeltaNet layers; no two segments have the same slot
};

// A row of which something is asked.
struct Output {
    int row = 0;
    RowQuery query;
};

struct Batch {
    std::vector<Token> tokens;      // [rows]
    std::vector<Segment> segments;  // cover the rows in order, decode segments first
    std::vector<Output> outputs;    // by rising row

    [[nodiscard]] int rows() const { return static_cast<int>(tokens.size()); }
    void clear() {
        tokens.clear();
        segments.clear();
        outputs.clear();
    }
};

}  // namespace qwenrt
