// The scheduler and its tables, over a backend in miniature.
#pragma once

#include <array>
#include <numeric>

#include "core/engine/scheduler.h"
#include "support/catch.h"

namespace qwenrt::test {

inline std::vector<Token> counting(Token first, int count) {
    std::vector<Token> tokens(count);
    std::iota(tokens.begin(), tokens.end(), first);
    return tokens;
}

inline std::vector<Token> operator+(std::vector<Token> a, const std::vector<Token>& b) {
    a.insert(a.end(), b.begin(), b.end());
    return a;
}

inline CacheScope with_salt(const char* salt) { return {std::make_shared<const std::string>(salt)}; }

// As a key does, a slot's value depends on every token up to its own. A state holds all its tokens.
struct Cache {
    struct State {
        std::vector<Token> tokens;
        int from = 0;
    };

    explicit Cache(int pages, int max_rows = 512, int max_running = 16, int prefill_chunk = 0, int state_slots = 0)
        : slots(pages),
          states(state_slots),
          tables{PageTable(pages,
                           [this](Page from, Page to) {
                               slots.at(to) = slots.at(from);
                               ++copies;
                           }),
                 StateTable(state_slots, [this](StateSlot from, StateSlot to) { states.at(to) = states.at(from); })},
          scheduler(tables, {max_rows, max_running, prefill_chunk}) {}

    // Checks what the chunk would attend to, and writes its own slots.
    void compute(const Scheduler::Chunk& chunk, bool interrupted = false) {
        Sequence& sequence = *chunk.sequence;
        std::uint64_t value = 1;
        for (int position = 0; position < sequence.computed + chunk.rows; ++position) {
            value = value * 1000003 + sequence.tokens[position];
            std::uint64_t& slot = slots.at(sequence.pages.at(position / page_tokens))[position % page_tokens];
            if (position >= sequence.computed) slot = interrupted ? 0 : value;
            if (position < sequence.computed && slot != value) FAIL("wrong cache entry at position " << position);
        }
        if (!states.empty()) advance_state(sequence, sequence.computed + chunk.rows, interrupted);
        if (!interrupted) scheduler.commit(chunk);
    }

    void advance_state(const Sequence& sequence, int end, bool interrupted) {
        const auto [slot, from, to] = sequence.state.value().use;
        State& state = states.at(slot);
        const bool is_own =
            (from == 0 || from == state.from) && common_prefix(state.tokens, sequence.tokens) >= sequence.computed;
        const bool is_in_range = from <= sequence.computed && sequence.computed <= from + max_lag && from <= to &&
                                 to <= end && end <= to + max_lag;
        if (!is_own || !is_in_range) FAIL("wrong state at position " << sequence.computed);
        state = interrupted ? State{{}, -1} : State{{sequence.tokens.begin(), sequence.tokens.begin() + end}, to};
    }

    // Runs a prompt alone, and returns how many of its tokens were cached.
    int run(std::vector<Token> prompt, const std::vector<Token>& answer = {}) {
        Sequence sequence{
            .tokens = std::move(prompt), .scope = scope, .boundaries = boundaries, .landmarks = landmarks};
        sequence.prompt_size = sequence.size();
        scheduler.add(sequence);
        const int cached = sequence.size() - catch_up(sequence);
        for (const Token token : answer) {
            sequence.is_generating = true;
            sequence.tokens.push_back(token);
            catch_up(sequence);
        }
        scheduler.remove(sequence);
        return cached;
    }

    // Returns the rows that it took.
    int catch_up(const Sequence& sequence) {
        int rows = 0;
        for (; sequence.pending() > 0; ++steps) {
            const Scheduler::Chunk chunk = scheduler.next_step().at(0);
            compute(chunk);
            rows += chunk.rows;
        }
        return rows;
    }

    std::vector<std::array<std::uint64_t, page_tokens>> slots;
    std::vector<State> states;
    int copies = 0;
    int steps = 0;
    // For run().
    CacheScope scope;
    std::vector<int> boundaries;
    std::vector<int> landmarks;

    PrefixCache tables;
    Scheduler scheduler;
};

}  // namespace qwenrt::test
