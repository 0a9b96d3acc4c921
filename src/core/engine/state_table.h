// What each slot of a hybrid model's recurrent states holds: a running sequence's state, or a saved one.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "core/engine/sequence.h"

namespace qwenrt {

// A cached prefix is of use only up to a saved state, and one for each page would be too large. So states are saved
// where prompts are likely to part, and the least recently used one makes way. Without slots, it does nothing.
class StateTable {
public:
    using CopyState = std::function<void(StateSlot from, StateSlot to)>;

    // It is valid until the table next changes.
    struct Match {
        int tokens = 0;
        int paged_tokens = 0;  // as many or more, of which the keys and values are cached
        StateSlot slot = 0;
    };

    // Slots that are `reserved` take their memory whether they are used or not, as a GPU's do.
    explicit StateTable(int slots = 0, CopyState copy_state = {}, bool reserved = false);

    // The longest prefix, up to `paged_tokens`, from which the sequence may go on.
    [[nodiscard]] Match find(const Sequence& sequence, int paged_tokens) const;
    // One slot is always left for saving.
    [[nodiscard]] bool can_attach() const { return capacity_ == 0 || running_ + 1 < capacity_; }
    // Gives the sequence a state of its own, and chooses where it is to be saved.
    void attach(Sequence& sequence, const Match& match);
    // Between steps: saves the state if the sequence is at one of those points, or needs a backup.
    void save_if_due(Sequence& sequence);
    // What the sequence leaves stays as a saved state, unless it is torn.
    void release(Sequence& sequence) noexcept;
    // Forgets the saved states.
    void clear() noexcept;
    // Forgets those of the groups that have ended.
    void clear_ended_groups() noexcept;

    // The slots that were ever handed out, which are those that a CPU backend has committed memory to.
    [[nodiscard]] int touched() const { return static_cast<int>(slots_.size()); }

private:
    // Free, unless it is running or has tokens.
    struct Slot {
        bool is_running = false;
        std::vector<Token> tokens;
        int from = 0;  // a sequence can go on from here, or from any later one of those tokens
        CacheScope scope;
        bool ends_turn = false;  // a prompt, or an answer
        bool ends_answer = false;
        std::uint64_t used_at = 0;  // by `uses_`
    };

    [[nodiscard]] static int reusable(const Sequence& sequence, const Slot& saved);
    void touch(const Match& match);
    StateSlot free_slot();
    void drop_backup(HeldState& state) noexcept;
    bool is_worth_saving(const Sequence& sequence) noexcept;
    Slot describe(const Sequence& sequence);

    int capacity_;
    CopyState copy_state_;
    bool reserved_;
    std::vector<Slot> slots_;
    int running_ = 0;
    int peak_running_ = 0;
    int misses_ = 0;
    std::uint64_t uses_ = 0;
};

}  // namespace qwenrt
