// What a step is asked about one of its rows, and its answer. Only that much leaves the device.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "qwenrt/common.h"

namespace qwenrt {

// A device's limits. Beyond them, ask for the logits, and search those on the host.
inline constexpr int max_candidates = 128;
inline constexpr int max_biases = 8192;

inline constexpr float ban = -std::numeric_limits<float>::infinity();

struct TokenBias {
    Token token = 0;
    float bias = 0;  // finite, or `ban`
};

// A token mask has bit t % 32 of word t / 32 for each row t of the vocabulary.
constexpr int mask_words(int vocabulary_rows) { return (vocabulary_rows + 31) / 32; }
constexpr bool has_token(std::span<const std::uint32_t> mask, Token token) {
    return (mask[token / 32] >> token % 32 & 1) != 0;
}
constexpr void add_token(std::span<std::uint32_t> mask, Token token) { mask[token / 32] |= 1U << token % 32; }
constexpr void remove_token(std::span<std::uint32_t> mask, Token token) { mask[token / 32] &= ~(1U << token % 32); }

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
