// What a step is asked about one of its rows, and its answer. Only that much leaves the device.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "core/base/token_mask.h"

namespace qwenrt {

// A device's limits. Beyond them, ask for the logits, and search those on the host.
inline constexpr int max_candidates = 128;
inline constexpr int max_biases = 8192;

inline constexpr float ban = -std::numeric_limits<float>::infinity();

struct TokenBias {
    Token token = 0;
    float bias = 0;  // finite, or `ban`
};

struct RowQuery {
    int top_k = 0;        // candidates, after these adjustments in this order
    int real_tokens = 0;  // rows from here on are padding, and never candidates
    float repeat_penalty = 1;
    std::span<const Token> penalized;  // distinct; a positive logit is divided, a negative one multiplied
    std::span<const TokenBias> bias;   // by rising token
    // A token mask; empty allows all. It is read only with the results, so it can be filled while a GPU runs.
    std::span<const std::uint32_t> allowed;

    bool logits = false;  // unadjusted
    bool hidden = false;  // the residual, before the final norm

    [[nodiscard]] bool needs_head() const { return top_k > 0 || logits; }
};

struct Candidate {
    Token token = 0;
    float logit = 0;  // adjusted
};

struct Candidates {
    std::vector<Candidate> best;  // by falling logit, then rising token; unspecified unless `finite`
    bool finite = true;           // whether every raw logit of the row is
};

// What was not asked for is empty.
struct RowResult {
    Candidates candidates;
    std::span<const float> logits;
    std::span<const float> hidden;
};

}  // namespace qwenrt
