#include "core/engine/scheduler.h"

#include <algorithm>
#include <utility>

namespace qwenrt {
namespace {

// A shorter common prefix is cheaper to compute twice than to wait a step for.
constexpr int prefix_worth_waiting_for = 16;

// The shortest prompts go first, so that a question does not wait for a book. The oldest keeps half of the rows.
void share_rows(std::vector<Sequence*> prompts, int rows, std::vector<Scheduler::Chunk>& chunks) {
    if (prompts.empty()) return;
    const Sequence* oldest = prompts.front();
    const int kept = std::min(oldest->pending(), ceil_div(rows, 2));
    rows -= kept;
    std::stable_sort(prompts.begin(), prompts.end(),
                     [](Sequence* a, Sequence* b) { return a->pending() < b->pending(); });
    for (Sequence* sequence : prompts) {
        if (sequence == oldest) rows += kept;
        const int taken = std::min(sequence->pending(), rows);
        if (taken > 0) chunks.push_back({sequence, taken});
        rows -= taken;
    }
}

}  // namespace

Scheduler::Scheduler(PageTable& pages, int max_rows, int max_running, int prefill_chunk)
    : pages_(pages),
      max_rows_(max_rows),
      max_running_(std::min(max_running, max_rows)),
      prefill_chunk_(prefill_chunk > 0 ? prefill_chunk : max_rows) {}

void Scheduler::add(Sequence& sequence) { waiting_.push_back(&sequence); }

void Scheduler::remove(Sequence& sequence) noexcept {
    if (std::erase(running_, &sequence) == 0) {
        if (const auto entry = std::ranges::find(waiting_, &sequence); entry != waiting_.end()) waiting_.erase(entry);
    }
    pages_.release(sequence);
}

std::vector<Scheduler::Chunk> Scheduler::next_step() {
    grow_running();
    while (admit_next()) {
    }
    std::vector<Chunk> chunks;
    std::vector<Sequence*> prompts;
    for (Sequence* sequence : running_) {
        if (sequence->kind() == RowKind::decode) {
            chunks.push_back({sequence, 1});
        } else {
            prompts.push_back(sequence);
        }
    }
    const int rows = max_rows_ - static_cast<int>(chunks.size());
    share_rows(std::move(prompts), chunks.empty() ? rows : std::min(rows, prefill_chunk_), chunks);
    return chunks;
}

void Scheduler::make_room(Sequence& sequence, int reusable) {
    const auto prefix = std::span(sequence.tokens).first(reusable);
    while (!pages_.can_attach(sequence, pages_.find(prefix))) preempt_youngest();
    pages_.attach(sequence, pages_.find(prefix));
}

void Scheduler::grow_running() {
    for (std::size_t index = 0; index < running_.size();) {
        if (pages_.grow(*running_[index])) {
            ++index;
        } else {
            preempt_youngest();
        }
    }
}

void Scheduler::preempt_youngest() {
    waiting_.push_front(running_.back());
    ++preemptions_;
    running_.pop_back();
    pages_.release(*waiting_.front());
}

bool Scheduler::admit_next() {
    if (waiting_.empty() || std::ssize(running_) == max_running_) return false;
    Sequence& sequence = *waiting_.front();
    // The last token is always computed, for its logits.
    const auto reusable = std::span(sequence.tokens).first(sequence.size() - 1);
    const PageTable::Match match = pages_.find(reusable);
    if (!pages_.can_attach(sequence, match) || is_being_computed(reusable, match.tokens)) return false;
    running_.push_back(&sequence);
    waiting_.pop_front();
    pages_.attach(sequence, match);
    return true;
}

// Whether a running sequence is about to cache notably more of `tokens`.
bool Scheduler::is_being_computed(std::span<const Token> tokens, int cached) const {
    return std::ranges::any_of(running_, [&](const Sequence* other) {
        return other->kind() == RowKind::prompt &&
               common_prefix(other->tokens, tokens) >= cached + prefix_worth_waiting_for;
    });
}

}  // namespace qwenrt
