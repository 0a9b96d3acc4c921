#include "core/engine/scheduler.h"

#include <algorithm>
#include <utility>

namespace qwenrt {
namespace {

// A shorter common prefix is cheaper to compute twice than to wait a step for.
constexpr int prefix_worth_waiting_for = 16;

// The shortest prompts go first, so that a question does not wait for a book. The oldest keeps half of the rows.
// Each has one output, and those that are being scored take the spare ones.
void share_rows(std::vector<Sequence*> prompts, int rows, int spare_outputs, std::vector<Scheduler::Chunk>& chunks) {
    if (prompts.empty()) return;
    const Sequence* oldest = prompts.front();
    const int kept = std::min(oldest->next_rows(), ceil_div(rows, 2));
    rows -= kept;
    std::stable_sort(prompts.begin(), prompts.end(),
                     [](Sequence* a, Sequence* b) { return a->pending() < b->pending(); });
    for (Sequence* sequence : prompts) {
        if (sequence == oldest) rows += kept;
        const int with_one_output = sequence->first_output() - sequence->computed + 1;
        const int taken = sequence->next_rows(std::min(rows, with_one_output + spare_outputs));
        spare_outputs -= std::max(taken - with_one_output, 0);
        if (taken > 0) chunks.push_back({sequence, taken});
        rows -= taken;
    }
}

void insert_by_arrival(auto& sequences, Sequence* sequence) {
    sequences.insert(std::ranges::upper_bound(sequences, sequence->arrival, {}, &Sequence::arrival), sequence);
}

}  // namespace

Scheduler::Scheduler(PrefixCache& cache, Limits limits) : cache_(cache), limits_(limits) {
    if (limits.prefill_chunk == 0) limits_.prefill_chunk = limits.rows;
}

void Scheduler::add(Sequence& sequence) {
    sequence.arrival = ++arrivals_;
    waiting_.push_back(&sequence);
}

void Scheduler::remove(Sequence& sequence) noexcept {
    if (std::erase(running_, &sequence) == 0) {
        if (const auto entry = std::ranges::find(waiting_, &sequence); entry != waiting_.end()) waiting_.erase(entry);
    }
    cache_.pages.end_answer(sequence);
    cache_.release(sequence);
}

std::vector<Scheduler::Chunk> Scheduler::next_step() {
    cache_.clear_ended_groups();
    tend_states();
    grow_running();
    admit();
    std::vector<Chunk> chunks;
    std::vector<Sequence*> prompts;
    for (Sequence* sequence : running_) {
        if (sequence->kind() == RowKind::decode) {
            chunks.push_back({sequence, 1});
        } else {
            prompts.push_back(sequence);
        }
    }
    const int rows = limits_.rows - static_cast<int>(chunks.size());
    share_rows(std::move(prompts), chunks.empty() ? rows : std::min(rows, limits_.prefill_chunk),
               limits_.outputs - static_cast<int>(running_.size()), chunks);
    // A prompt's state lags as far as it can. A decode row's lags only by the draft.
    for (const Chunk& chunk : chunks)
        chunk.sequence->begin_step(chunk.rows, chunk.sequence->kind() == RowKind::prompt ? max_lag : 0);
    return chunks;
}

void Scheduler::commit(const Chunk& chunk, int right_draft_tokens) {
    cache_.commit(*chunk.sequence, chunk.rows + right_draft_tokens);
}

bool Scheduler::is_steady() const {
    return waiting_.empty() && std::ranges::all_of(running_, [](const Sequence* one) {
               return std::ssize(one->pages) >= one->pages_needed() && !one->is_torn();
           });
}

void Scheduler::tend_states() {
    for (std::size_t index = running_.size(); index-- > 0;) {
        if (running_[index]->is_torn()) send_back(index);
    }
    for (Sequence* sequence : running_) cache_.states.save_if_due(*sequence);
}

void Scheduler::grow_running() {
    for (std::size_t index = 0; index < running_.size();) {
        if (cache_.pages.grow(*running_[index])) {
            ++index;
        } else {
            send_back(running_.size() - 1);
            ++preemptions_;
        }
    }
}

void Scheduler::send_back(std::size_t index) {
    Sequence* sequence = running_[index];
    insert_by_arrival(waiting_, sequence);
    std::erase(running_, sequence);
    cache_.release(*sequence);
}

// Parts need no slot. They are bounded only by what a step can hold, so that short ones fill it.
void Scheduler::admit() {
    const int most_running = std::min(limits_.outputs, ModelOptions::max_parallel);
    auto free_slots = limits_.sequences - std::ranges::count(running_, false, &Sequence::is_part);
    for (auto entry = waiting_.begin(); entry != waiting_.end() && std::ssize(running_) < most_running;) {
        Sequence& sequence = **entry;
        if (!sequence.is_part && free_slots <= 0) {
            ++entry;
            continue;
        }
        const PrefixCache::Match match = cache_.find(sequence);
        if (waits_for_prefix(sequence, match.tokens())) {
            ++entry;
            continue;
        }
        // Nobody passes one that waits for pages, or it might never get them.
        if (!cache_.can_attach(sequence, match)) return;
        insert_by_arrival(running_, &sequence);
        entry = waiting_.erase(entry);
        cache_.attach(sequence, match);
        if (!sequence.is_part) --free_slots;
    }
}

// Whether a running sequence is about to cache notably more that this one may reuse. A wait can be timed, so it follows
// the rules of a hit.
bool Scheduler::waits_for_prefix(const Sequence& sequence, int cached) {
    for (Sequence* other : running_) {
        if (other->kind() != RowKind::prompt || !other->scope.shares_with(sequence.scope)) continue;
        const int equal = common_prefix(other->tokens, sequence.tokens);
        const bool is_same_prompt = equal == sequence.size() && equal == other->prompt_size;
        const int reusable = is_same_prompt ? equal : sequence.shareable(equal);
        const int useful = std::min(reusable, sequence.first_output());
        if (reusable <= other->computed || useful < cached + prefix_worth_waiting_for) continue;
        other->save_state_at(useful);
        return true;
    }
    return false;
}

}  // namespace qwenrt
