#include "core/engine/state_table.h"

#include <algorithm>
#include <new>
#include <utility>

namespace qwenrt {
namespace {

constexpr int spare_states = 8;
constexpr int states_of_turn = 2;  // after its prompt, and after its answer
// A save ends a step early, so it must spare a later request at least this many tokens.
constexpr int worth_a_step = 128;
// A long prompt is saved this far from its end, four times as far, and so on. Wherever another parts from it, what is
// computed again is then in proportion to what was new.
constexpr int nearest_save = 512;

bool begins_with(std::span<const Token> tokens, std::span<const Token> prefix) {
    return common_prefix(prefix, tokens) == std::ssize(prefix);
}

void choose_save_points(Sequence& sequence, const StateTable::Match& match) {
    const auto save_if_far = [&](int length, int least) {
        if (length >= match.tokens + least) sequence.save_state_at(length);
    };
    for (const int landmark : sequence.landmarks) save_if_far(landmark, worth_a_step);
    save_if_far(match.paged_tokens, worth_a_step);
    for (int distance = nearest_save; distance < sequence.prompt_size; distance *= 4)
        save_if_far((sequence.prompt_size - distance) / page_tokens * page_tokens, nearest_save);
    if (match.tokens < sequence.prompt_size) sequence.state->save_points.insert(sequence.prompt_size);
}

}  // namespace

StateTable::StateTable(int slots, CopyState copy_state, bool reserved)
    : capacity_(slots), copy_state_(std::move(copy_state)), reserved_(reserved) {}

StateTable::Match StateTable::find(const Sequence& sequence, int paged_tokens) const {
    Match match{capacity_ == 0 ? paged_tokens : 0, paged_tokens};
    for (StateSlot slot = 0; slot < touched(); ++slot) {
        const int tokens = std::min(reusable(sequence, slots_[slot]), paged_tokens);
        if (tokens >= slots_[slot].from && tokens > match.tokens) match = {tokens, paged_tokens, slot};
    }
    return match;
}

// By the rules of PageTable::reusable().
int StateTable::reusable(const Sequence& sequence, const Slot& saved) {
    if (!saved.scope.shares_with(sequence.scope)) return 0;
    const int equal = common_prefix(saved.tokens, sequence.tokens);
    const bool is_whole = equal == std::ssize(saved.tokens) && (saved.ends_answer || equal == sequence.size());
    return is_whole ? equal : sequence.shareable(equal);
}

void StateTable::attach(Sequence& sequence, const Match& match) {
    if (capacity_ == 0) return;
    const bool is_hit = match.tokens > 0;
    const int from = is_hit ? slots_[match.slot].from : 0;
    // The next chat and the next turn may need those, though this sequence does not.
    for (const int landmark : sequence.landmarks) {
        if (landmark <= match.tokens) touch(find(sequence, landmark));
    }
    // One from the last turn is about to be superseded.
    if (is_hit && !slots_[match.slot].ends_turn) touch(match);

    if (match.paged_tokens >= match.tokens + worth_a_step && misses_ < capacity_) ++misses_;
    peak_running_ = std::max(peak_running_, running_ + 1);
    const StateSlot slot = free_slot();
    if (is_hit && slot != match.slot) copy_state_(match.slot, slot);
    slots_[slot].is_running = true;
    ++running_;
    sequence.state = HeldState{{slot, from, from}};
    choose_save_points(sequence, match);
}

void StateTable::touch(const Match& match) {
    if (match.tokens > 0) slots_[match.slot].used_at = ++uses_;
}

// A fresh slot costs memory for good. So there are only a few spare ones, and more for each cached prefix that lacked
// its state, unless requests may be different users'.
StateSlot StateTable::free_slot() {
    const auto oldest =
        std::ranges::min_element(slots_, {}, [](const Slot& slot) { return std::pair(slot.is_running, slot.used_at); });
    const bool is_taken = oldest == slots_.end() || oldest->is_running || !oldest->tokens.empty();
    if (is_taken && touched() < capacity_ &&
        (reserved_ || touched() < 2 * peak_running_ + spare_states + states_of_turn * misses_ || oldest->scope.salt)) {
        slots_.emplace_back();
        return touched() - 1;
    }
    *oldest = {};
    return static_cast<StateSlot>(oldest - slots_.begin());
}

void StateTable::save_if_due(Sequence& sequence) {
    if (!sequence.state) return;
    HeldState& state = *sequence.state;
    const bool is_chosen = state.save_points.erase(sequence.computed) > 0;
    if (!is_chosen && !sequence.needs_backup_at(sequence.computed)) return;
    drop_backup(state);
    state.saved = sequence.computed;
    if (!is_worth_saving(sequence)) return;
    Slot saved = describe(sequence);
    const StateSlot slot = free_slot();
    copy_state_(state.use.slot, slot);
    if (!is_chosen) state.backup = saved.used_at;
    slots_[slot] = std::move(saved);
}

// One that has been of use since has another mark, and stays.
void StateTable::drop_backup(HeldState& state) noexcept {
    if (state.backup == 0) return;
    const auto backup = std::ranges::find(slots_, std::exchange(state.backup, 0), &Slot::used_at);
    if (backup != slots_.end()) *backup = {};
}

void StateTable::release(Sequence& sequence) noexcept {
    if (!sequence.state) return;
    Slot& slot = slots_[sequence.state->use.slot];
    slot = {};
    --running_;
    if (sequence.computed >= sequence.prompt_size) drop_backup(*sequence.state);
    try {
        if (is_worth_saving(sequence)) slot = describe(sequence);
    } catch (const std::bad_alloc&) {  // the slot is simply free
    }
    sequence.state.reset();
}

// One that is saved already counts as used.
bool StateTable::is_worth_saving(const Sequence& sequence) noexcept {
    if (sequence.state->is_torn || !sequence.scope.keeps_pages()) return false;
    if (sequence.computed == 0 || sequence.computed > sequence.kept_tokens) return false;
    const auto twin = std::ranges::find_if(slots_, [&](const Slot& slot) {
        return std::ssize(slot.tokens) == sequence.computed && slot.from <= sequence.state->use.from &&
               slot.scope.shares_with(sequence.scope) && begins_with(sequence.tokens, slot.tokens);
    });
    if (twin != slots_.end()) twin->used_at = ++uses_;
    return twin == slots_.end();
}

StateTable::Slot StateTable::describe(const Sequence& sequence) {
    return {.tokens = {sequence.tokens.begin(), sequence.tokens.begin() + sequence.computed},
            .from = sequence.state->use.from,
            .scope = sequence.scope,
            .ends_turn = sequence.computed >= sequence.prompt_size,
            .ends_answer = sequence.computed > sequence.prompt_size,
            .used_at = ++uses_};
}

void StateTable::clear() noexcept {
    for (Slot& slot : slots_) slot = {.is_running = slot.is_running};
}

void StateTable::clear_ended_groups() noexcept {
    for (Slot& slot : slots_) {
        if (!slot.scope.keeps_pages()) slot = {};
    }
}

}  // namespace qwenrt
