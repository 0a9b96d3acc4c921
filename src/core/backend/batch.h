// The work of one step: rows from any number of sequences.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "qwenrt/common.h"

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
};

inline constexpr int max_candidates = 128;

// Which of a row's logits the sampler wants.
struct CandidateQuery {
    int count = 0;        // at most max_candidates; 0 asks for the raw row instead
    int real_tokens = 0;  // rows from here on are padding, and never candidates
    float repeat_penalty = 1;
    std::span<const Token> penalized;  // distinct; a positive logit is divided, a negative one multiplied
    std::span<const Token> banned;
};

struct Candidate {
    Token token = 0;
    float logit = 0;  // after the penalty
};

struct Candidates {
    std::vector<Candidate> best;  // by falling logit, then rising token; unspecified unless `finite`
    bool finite = true;           // whether every raw logit of the row is
};

// A row that wants logits.
struct Output {
    int row = 0;
    CandidateQuery query;
};

struct Batch {
    std::vector<Token> tokens;      // [rows]
    std::vector<Segment> segments;  // cover the rows in order, decode segments first
    std::vector<Output> outputs;    // by rising row

    [[nodiscard]] int rows() const { return static_cast<int>(tokens.size()); }
};

}  // namespace qwenrt
