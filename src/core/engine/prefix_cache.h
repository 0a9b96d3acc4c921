#pragma once

#include "core/engine/page_table.h"
#include "core/engine/state_table.h"

namespace qwenrt {

// A sequence's pages and its state are found, taken and given up together.
struct PrefixCache {
    // It is valid until either table next changes.
    struct Match {
        PageTable::Match pages;
        StateTable::Match state;

        [[nodiscard]] int tokens() const { return pages.tokens; }
    };

    // The longest prefix, before the sequence's first output, that both tables have.
    [[nodiscard]] Match find(const Sequence& sequence) const {
        Match match{pages.find(sequence, sequence.first_output())};
        match.state = states.find(sequence, match.tokens());
        if (match.state.tokens < match.tokens()) match.pages = pages.find(sequence, match.state.tokens);
        return match;
    }

    [[nodiscard]] bool can_attach(const Sequence& sequence, const Match& match) const {
        return pages.can_attach(sequence, match.pages) && states.can_attach();
    }

    void attach(Sequence& sequence, const Match& match) {
        pages.attach(sequence, match.pages);
        states.attach(sequence, match.state);
    }

    // After a step that computed the next `rows` pending tokens.
    void commit(Sequence& sequence, int rows) {
        pages.commit(sequence, rows);
        sequence.end_step();
    }

    void release(Sequence& sequence) noexcept {
        states.release(sequence);
        pages.release(sequence);
    }

    // Forgets what no sequence uses.
    void clear() noexcept {
        pages.clear();
        states.clear();
    }

    void clear_ended_groups() noexcept {
        pages.clear_ended_groups();
        states.clear_ended_groups();
    }

    PageTable pages;
    StateTable states;
};

}  // namespace qwenrt
