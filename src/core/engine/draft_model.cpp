#include "core/engine/draft_model.h"

#include <algorithm>

namespace qwenrt {
namespace {

// So few pending tokens are read along with the first pass, as decode rows.
constexpr int most_rows_of_pass = 8;

}  // namespace

DraftModel::DraftModel(const Model::Impl& model, int threads, Transformer& target)
    : shape_(model.network.head_shape()), model_(model.network, threads, &target) {}

double DraftModel::chance(const Generation& request, int index) const {
    if (request.size() + index > shape_.context || (shape_.states > 0 && index > max_lag)) return 0;
    if (const auto shadow = shadows_.find(request.id); shadow == shadows_.end() && !model_.cache.states.can_attach())
        return 0;
    return request.odds.chance();
}

Sequence DraftModel::shadow_for(const Generation& request) const {
    Sequence shadow{.tokens = request.tokens,
                    .scope = request.scope,
                    .prompt_size = request.prompt_size,
                    .boundaries = request.boundaries,
                    .landmarks = request.landmarks};
    for (Token& token : shadow.tokens) token = known(token);
    return shadow;
}

int DraftModel::backlog(const Generation& request) const {
    if (const auto entry = shadows_.find(request.id); entry != shadows_.end()) {
        const Sequence& shadow = entry->second;
        const int pending = request.size() - shadow.computed;
        const bool awaits_save = shadow.state && !shadow.state->save_points.empty();
        return pending - std::ssize(shadow.draft) > most_rows_of_pass || awaits_save ? pending - 1 : 0;
    }
    return request.size() - model_.cache.find(shadow_for(request)).tokens();
}

// Brings the request's shadow up to its tokens. Null if the caches have no room.
Sequence* DraftModel::follow(const Generation& request) {
    auto entry = shadows_.find(request.id);
    if (entry == shadows_.end()) {
        Sequence fresh = shadow_for(request);
        const PrefixCache::Match match = model_.cache.find(fresh);
        if (!model_.cache.can_attach(fresh, match)) return nullptr;
        entry = shadows_.emplace(request.id, std::move(fresh)).first;
        model_.cache.attach(entry->second, match);
    }
    Sequence& shadow = entry->second;
    for (const Token token : std::span(request.tokens).subspan(shadow.size())) shadow.tokens.push_back(known(token));
    // The last token is computed again even if it was drafted, since its logits are gone.
    const auto unread = std::span(shadow.tokens).subspan(shadow.computed, std::max(shadow.pending() - 1, 0));
    model_.cache.pages.commit(shadow, common_prefix(shadow.draft, unread));
    shadow.draft.clear();
    return model_.cache.pages.grow(shadow) ? &shadow : nullptr;
}

int DraftModel::catch_up(Generation& request, int most_rows, const Interrupted& interrupted) {
    Sequence* shadow = follow(request);
    int done = 0;
    while (shadow != nullptr && done < most_rows && backlog(request) > 0) {
        const int rows = std::min({shadow->next_rows(), shadow->pending() - 1, most_rows - done, shape_.max_rows});
        batch_.clear();
        shadow->begin_step(rows, max_lag);
        add_segment(batch_, *shadow, rows);
        if (!model_.transformer.forward(batch_, interrupted)) break;
        model_.cache.commit(*shadow, rows);
        model_.cache.states.save_if_due(*shadow);
        done += rows;
    }
    return done;
}

// The first pass computes the pending tokens, and each later one the draft's last. False if there is no room for that.
bool DraftModel::add_pass(const Generation& request) {
    Sequence& shadow = shadows_.at(request.id);
    const int drafted = static_cast<int>(request.draft.size());
    const int rows = drafted == 0 ? shadow.pending() : 1;
    if (rows == 0 || batch_.rows() + rows > shape_.max_rows || std::ssize(batch_.outputs) == shape_.max_outputs ||
        !model_.cache.pages.grow(shadow, drafted))
        return false;
    shadow.begin_step(shadow.pending(), 0);
    const int end = shadow.size() + drafted;
    batch_.segments.push_back({RowKind::decode, batch_.rows(), rows, end - rows,
                               std::span(shadow.pages).first(ceil_div(end, page_tokens)),
                               shadow.state ? shadow.state->use : StateUse{}});
    const std::vector<Token>& tokens = drafted > 0 ? request.draft : shadow.tokens;
    batch_.tokens.insert(batch_.tokens.end(), tokens.end() - rows, tokens.end());
    return true;
}

std::vector<std::optional<DraftToken>> DraftModel::extend(std::span<Generation* const> requests,
                                                          const Interrupted& interrupted) {
    std::vector<std::size_t> served;
    batch_.clear();
    for (std::size_t place = 0; place < requests.size(); ++place) {
        if (!add_pass(*requests[place])) continue;
        batch_.outputs.push_back({batch_.rows() - 1, requests[place]->draft_query(shape_.vocabulary_rows)});
        served.push_back(place);
    }
    std::vector<std::optional<DraftToken>> next(requests.size());
    if (served.empty() || !model_.transformer.forward(batch_, interrupted)) return next;
    for (auto result = model_.transformer.results().begin(); const std::size_t place : served) {
        Sequence& shadow = shadows_.at(requests[place]->id);
        model_.cache.commit(shadow, shadow.pending());
        shadow.draft = requests[place]->draft;
        next[place] = requests[place]->pick_draft((result++)->candidates);
    }
    return next;
}

// A shadow also goes if its step was interrupted, since that leaves a recurrent state torn.
void DraftModel::keep_only(std::span<Sequence* const> running) noexcept {
    const auto id_of = [](Sequence* sequence) { return task_of(sequence).id; };
    for (auto entry = shadows_.begin(); entry != shadows_.end();) {
        auto& [id, shadow] = *entry;
        if (std::ranges::count(running, id, id_of) > 0 && !shadow.is_torn()) {
            ++entry;
            continue;
        }
        model_.cache.release(shadow);
        entry = shadows_.erase(entry);
    }
}

void DraftModel::prepare(std::span<Sequence* const> running, bool /*is_steady*/) {
    keep_only(running);
    model_.cache.clear_ended_groups();
}

void DraftModel::clear_cache(std::span<Sequence* const> running) noexcept {
    keep_only(running);
    model_.cache.clear();
}

}  // namespace qwenrt
