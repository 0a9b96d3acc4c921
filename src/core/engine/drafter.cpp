#include "core/engine/drafter.h"

#include <algorithm>

#include "core/engine/draft_model.h"
#include "core/engine/mtp_source.h"
#include "core/model/planning/placement.h"

namespace qwenrt {
namespace {

// An answer is assumed to go on for as long again as it has, and for at least this many tokens.
constexpr int least_expected_tokens = 128;

class NgramSource final : public DraftSource {
public:
    [[nodiscard]] double chance(const Generation& request, int index) const override {
        return request.ngrams.chance(index);
    }

    std::vector<std::optional<DraftToken>> extend(std::span<Generation* const> requests, const Interrupted&) override {
        std::vector<std::optional<DraftToken>> next;
        for (const Generation* request : requests) {
            next.emplace_back(DraftToken{request->ngrams.next(request->tokens, request->draft),
                                         chance(*request, static_cast<int>(request->draft.size()))});
        }
        return next;
    }
};

std::unique_ptr<DraftSource> make_network_source(const Model::Impl& model, CachedTransformer& target, int threads) {
    if (model.draft_model) return std::make_unique<DraftModel>(*model.draft_model, threads, target.transformer);
    if (model.network.mtp) return std::make_unique<MtpSource>(model.network, target.transformer);
    return nullptr;
}

}  // namespace

Drafter::Drafter(const Model::Impl& model, CachedTransformer& target, int threads, int backlog_rows)
    : pages_(target.cache.pages),
      max_outputs_(model.network.head_shape().max_outputs),
      backlog_rows_(backlog_rows),
      uses_gpu_(model.uses_gpu()),
      cost_(model.draft_costs),
      ngrams_(std::make_unique<NgramSource>()),
      network_(make_network_source(model, target, threads)) {}

void Drafter::prepare(const Scheduler& scheduler) {
    if (network_) network_->prepare(scheduler.running(), scheduler.is_steady());
}

void Drafter::follow_step(std::span<const Scheduler::Chunk> chunks, const Batch& batch) {
    if (network_) network_->follow_step(chunks, batch);
}

void Drafter::clear_cache(const Scheduler& scheduler) noexcept {
    if (network_) network_->clear_cache(scheduler.running());
}

void Drafter::propose(std::span<const Scheduler::Chunk> chunks, int requests, const Interrupted& interrupted) {
    for (const Scheduler::Chunk& chunk : chunks) chunk.sequence->draft.clear();
    // Beside a prompt, arithmetic binds, and a wrong draft token would cost as much as a right one saves.
    if (chunks.back().sequence->kind() != RowKind::decode) return;
    // On a GPU, a prompt's last bits depend on the steps that it falls into, which a neighbour's drafts would shift.
    if (uses_gpu_ && requests > 1) return;

    const int count = static_cast<int>(chunks.size());
    const Prices prices{count, cost_.per_row() * count, cost_.per_pass()};
    std::vector<Draft> drafts;
    for (int remaining = count, spare_outputs = max_outputs_ - count; const Scheduler::Chunk& chunk : chunks) {
        auto& request = static_cast<Generation&>(*chunk.sequence);  // nothing else decodes
        const int most = std::min({ceil_div(spare_outputs, remaining--), max_draft_tokens, request.draft_room()});
        if (most <= 0) continue;
        spare_outputs -= most;
        request.ngrams.observe(request.tokens);
        request.odds.observe(request.tokens);
        choose_source(drafts.emplace_back(Draft{&request, most, ngrams_.get()}), prices);
    }

    while (extend(*ngrams_, drafts, {count, prices.row, 0}, interrupted)) continue;
    if (network_) catch_up(drafts, interrupted);
    while (network_ && extend(*network_, drafts, prices, interrupted)) continue;
    for (const Draft& draft : drafts) {
        Generation& request = *draft.request;
        request.attempt([&] { request.revise_draft(draft.most); });
        if (!pages_.grow(request, static_cast<int>(request.draft.size()))) request.draft.clear();
    }
}

// The network takes over if it promises more tokens in the same time, and if its backlog will have been worth it.
void Drafter::choose_source(Draft& draft, const Prices& prices) const {
    Generation& request = *draft.request;
    if (!network_ || request.grammar_dictates_draft() || cost_.needs_plain_step(prices.requests)) return;
    if (prices.row + prices.pass >= 1 || network_->chance(request, 0) == 0) return;
    const auto speed_of = [&](const DraftSource& source, double token_cost) {
        const auto chance = [&](int index) { return source.chance(request, index); };
        return DraftYield::best(chance, draft.most, token_cost).tokens_per_step();
    };
    const double by_ngrams = speed_of(*ngrams_, prices.row);
    const double by_network = speed_of(*network_, prices.row + prices.pass);
    if (by_ngrams > 1 && by_ngrams >= by_network) return;

    const double backlog = network_->backlog(request) * cost_.per_backlog_row() * prices.requests;
    const int expected_tokens =
        std::min(request.tokens_left(), std::max(request.size() - request.prompt_size, least_expected_tokens));
    const bool pays = expected_tokens * (1 - 1 / by_network) > backlog;
    draft.is_trial = !pays && by_ngrams == 1 && request.odds.afford_trial(backlog + prices.pass * prices.requests);
    if (pays || draft.is_trial) draft.source = network_.get();
}

void Drafter::catch_up(std::span<Draft> drafts, const Interrupted& interrupted) {
    int rows_left = backlog_rows_;
    for (Draft& draft : drafts) {
        if (draft.source != network_.get()) continue;
        const Clock::time_point start = Clock::now();
        const int rows = network_->catch_up(*draft.request, rows_left, interrupted);
        if (rows > 0) cost_.record_backlog(rows, seconds_since(start));
        rows_left -= rows;
        draft.is_open = network_->backlog(*draft.request) == 0;
    }
}

// One pass for the source's open drafts, if it pays for all requests together. False if it does not.
bool Drafter::extend(DraftSource& source, std::span<Draft> drafts, const Prices& prices,
                     const Interrupted& interrupted) {
    std::vector<Draft*> open;
    std::vector<Generation*> requests;
    double gain = -prices.pass * prices.requests;
    bool has_trial = false;
    for (Draft& draft : drafts) {
        if (draft.source != &source || !draft.is_open) continue;
        const int index = static_cast<int>(draft.request->draft.size());
        const double own_gain =
            index < draft.most ? draft.yield.saving(source.chance(*draft.request, index)) - prices.row : 0;
        const bool is_trial = std::exchange(draft.is_trial, false);
        draft.is_open = (own_gain > 0 || is_trial) && pages_.grow(*draft.request, index + 1);
        if (!draft.is_open) continue;
        gain += own_gain;
        has_trial = has_trial || is_trial;
        open.push_back(&draft);
        requests.push_back(draft.request);
    }
    if (gain <= 0 && !has_trial) return false;

    const Clock::time_point start = Clock::now();
    const std::vector<std::optional<DraftToken>> next = source.extend(requests, interrupted);
    if (&source == network_.get() && std::ranges::any_of(next, &std::optional<DraftToken>::has_value))
        cost_.record_pass(seconds_since(start));
    for (std::size_t place = 0; place < open.size(); ++place) {
        Draft& draft = *open[place];
        draft.yield.spend(prices.pass);
        draft.is_open = next[place] && draft.yield.saving(next[place]->chance) > prices.row;
        if (!draft.is_open) continue;
        draft.yield.add_token(next[place]->chance, prices.row);
        draft.request->draft.push_back(next[place]->token);
    }
    return true;
}

void Drafter::record(const Batch& batch, double seconds) {
    if (batch.segments.back().kind != RowKind::decode) return cost_.forget_plain_time();
    const int requests = static_cast<int>(batch.segments.size());
    cost_.record(requests, batch.rows() - requests, seconds);
}

}  // namespace qwenrt
