// Which rows of which sequences run next.
#pragma once

#include <cstdint>
#include <deque>
#include <vector>

#include "core/engine/prefix_cache.h"
#include "core/engine/sequence.h"

namespace qwenrt {

// Sequences start in order of arrival, but pass one that waits for a prefix or a slot. Every step advances each
// decoding sequence, and fills its other rows with prompts. When the pages run out, the youngest sequence gives up its
// own and waits to be computed again.
class Scheduler {
public:
    // The next `rows` pending tokens of a sequence.
    struct Chunk {
        Sequence* sequence = nullptr;
        int rows = 0;
    };

    // Of one step.
    struct Limits {
        int rows = 0;
        int sequences = 0;
        int prefill_chunk = 0;  // above 0, bounds the prompt rows of a step in which anything decodes
        int outputs = rows;
    };

    Scheduler(PrefixCache& cache, Limits limits);

    // The sequence must fit the page table when alone, and stay where it is until it is removed.
    void add(Sequence& sequence);
    void remove(Sequence& sequence) noexcept;
    // Decode chunks come first. Empty only if there is no sequence. If it throws, remove all that are running.
    std::vector<Chunk> next_step();
    // After the step. A hybrid's sequence whose chunk is not committed goes back to a saved state.
    void commit(const Chunk& chunk, int right_draft_tokens = 0);

    // Whether next_step() will leave every page where it is.
    [[nodiscard]] bool is_steady() const;
    [[nodiscard]] const std::vector<Sequence*>& running() const { return running_; }
    [[nodiscard]] std::uint64_t preemptions() const { return preemptions_; }

private:
    void tend_states();
    void grow_running();
    void send_back(std::size_t index);
    void admit();
    bool waits_for_prefix(const Sequence& sequence, int cached);

    PrefixCache& cache_;
    Limits limits_;
    std::uint64_t arrivals_ = 0;
    std::uint64_t preemptions_ = 0;
    std::vector<Sequence*> running_;  // oldest first
    std::deque<Sequence*> waiting_;   // oldest first
};

}  // namespace qwenrt
