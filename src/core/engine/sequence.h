#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "core/backend/batch.h"
#include "core/base/numbers.h"
#include "core/engine/cache_scope.h"

namespace qwenrt {

// A cancelled step tears its states. So that a long prompt that is sent again goes on where it was, its state has a
// backup at the end of a page, which is replaced after so many tokens.
inline constexpr int backup_tokens = 512;

// A running sequence's recurrent state.
struct HeldState {
    StateUse use;
    bool is_torn = false;            // from a step's start to its commit, since it is changed in place
    std::set<int> save_points = {};  // the lengths at which it is yet to be saved
    int saved = use.from;            // the length at which it last was
    std::uint64_t backup = 0;        // the table's mark on that one, if it is only a backup
};

// A prompt and what was generated after it, as the tables and the scheduler see them.
struct Sequence {
    std::vector<Token> tokens;
    std::vector<Token> draft;  // what the next step assumes to follow them
    int computed = 0;          // the leading tokens whose keys and values `pages` hold
    std::vector<Page> pages;
    bool is_generating = false;  // whether a token has been sampled
    CacheScope scope;
    int prompt_size = 0;
    std::vector<int> boundaries;     // of the prompt's messages, if the scope has a salt
    std::optional<int> scored_from;  // the next position to score, where more than the last are outputs
    std::uint64_t arrival = 0;       // its place among all that the scheduler was given
    bool is_part = false;            // one of a request's many prompts, which `parallel` does not count
    int kept_tokens = std::numeric_limits<int>::max();  // the leading ones that may stay cached after it
    std::vector<int> landmarks;                         // lengths at which later prompts are likely to part from it
    std::optional<HeldState> state;                     // while it runs on a hybrid model

    [[nodiscard]] int size() const { return static_cast<int>(tokens.size()); }
    [[nodiscard]] int pending() const { return size() - computed; }
    // Rows from here on must be computed for their outputs, even if they are cached.
    [[nodiscard]] int first_output() const { return std::min(scored_from.value_or(size()), size() - 1); }
    [[nodiscard]] int pages_needed(int drafted = 0) const { return ceil_div(size() + drafted, page_tokens); }
    [[nodiscard]] RowKind kind() const { return is_generating && pending() == 1 ? RowKind::decode : RowKind::prompt; }

    // The pending tokens that one step may take.
    [[nodiscard]] int next_rows() const {
        if (!state || state->save_points.empty()) return pending();
        return *state->save_points.begin() - computed;
    }
    // Those for a step that has room for `most`.
    [[nodiscard]] int next_rows(int most) const {
        if (next_rows() <= most) return next_rows();
        const int page_end = (computed + most) / page_tokens * page_tokens;
        return page_end > computed && needs_backup_at(page_end) ? page_end - computed : most;
    }
    [[nodiscard]] bool needs_backup_at(int length) const {
        return state && length < prompt_size && length % page_tokens == 0 && length >= state->saved + backup_tokens;
    }
    [[nodiscard]] int most_draft_tokens() const { return state ? max_lag : std::numeric_limits<int>::max(); }

    // Of the next `rows` tokens, a state takes in all but the last `lag`.
    void begin_step(int rows, int lag) {
        if (!state) return;
        state->use.to = std::max(state->use.from, computed + rows - lag);
        state->is_torn = true;
    }
    void end_step() {
        if (!state) return;
        state->use.from = state->use.to;
        state->is_torn = false;
    }
    [[nodiscard]] bool is_torn() const { return state && state->is_torn; }

    // The prompt's last state serves its last few tokens anyway.
    void save_state_at(int length) {
        if (state && length > computed && length < prompt_size - max_lag && length <= kept_tokens &&
            scope.keeps_pages())
            state->save_points.insert(length);
    }

    // How many of the first `equal` tokens, which another sequence of the scope has too, may be taken from that one.
    [[nodiscard]] int shareable(int equal) const {
        if (!scope.salt) return equal;
        const auto later = std::ranges::upper_bound(boundaries, equal);
        return std::max(equal / page_tokens * page_tokens, later == boundaries.begin() ? 0 : *(later - 1));
    }
};

// Adds the next `rows` pending tokens to `batch`, and after them any draft tokens.
inline void add_segment(Batch& batch, const Sequence& sequence, int rows) {
    const std::vector<Token>& draft = sequence.draft;
    const int all_rows = rows + static_cast<int>(draft.size());
    const auto pages = std::span(sequence.pages).first(ceil_div(sequence.computed + all_rows, page_tokens));
    batch.segments.push_back({sequence.kind(), batch.rows(), all_rows, sequence.computed, pages});
    if (sequence.state) batch.segments.back().state = sequence.state->use;
    const auto first = sequence.tokens.begin() + sequence.computed;
    batch.tokens.insert(batch.tokens.end(), first, first + rows);
    batch.tokens.insert(batch.tokens.end(), draft.begin(), draft.end());
}

inline int common_prefix(std::span<const Token> a, std::span<const Token> b) {
    return static_cast<int>(std::ranges::mismatch(a, b).in1 - a.begin());
}

}  // namespace qwenrt
