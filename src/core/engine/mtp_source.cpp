#include "core/engine/mtp_source.h"

#include <algorithm>

namespace qwenrt {
namespace {

// So few waiting rows are filled in along with a draft's first pass, as decode rows.
constexpr int most_rows_along = 7;
// The tokens that tell whether a text keeps to the start of the vocabulary.
constexpr int recent_tokens = 128;

}  // namespace

MtpSource::MtpSource(const Network& network, Transformer& target)
    : mtp_(*network.mtp), shape_(network.head_shape()), target_(target), block_(network, target) {}

// After a preemption, a request may come back from the cache without the output before its last token.
double MtpSource::chance(const Generation& request, int /*index*/) const {
    const auto entry = tracks_.find(request.arrival);
    const bool is_followed = entry != tracks_.end() && entry->second.first + entry->second.rows() == request.computed;
    return is_followed ? request.odds.chance() : 0;
}

void MtpSource::follow_step(std::span<const Scheduler::Chunk> chunks, const Batch& batch) {
    const std::span<const float> residual = target_.final_residual(batch);
    const std::size_t width = shape_.width;
    for (auto chunk = chunks.begin(); const Segment& segment : batch.segments) {
        Track& track = tracks_[(chunk++)->sequence->arrival];
        // The output before a sequence's first row is zero. It stands in after a cache hit too, which has kept none.
        if (track.outputs.empty() || track.first + track.rows() != segment.first_position)
            track = {.first = segment.first_position, .outputs = std::vector<float>(width)};
        track.pages.assign(segment.pages.begin(), segment.pages.end());
        track.outputs.resize((track.tokens.size() + 1) * width);  // after a failed allocation
        block_.append_model_outputs(residual.subspan(segment.first_row * width, segment.rows * width), track.outputs);
        const auto first = batch.tokens.begin() + segment.first_row;
        track.tokens.insert(track.tokens.end(), first, first + segment.rows);
    }
}

void MtpSource::prepare(std::span<Sequence* const> running, bool is_steady) {
    std::size_t still_running = 0;
    for (const Sequence* sequence : running) {
        const auto entry = tracks_.find(sequence->arrival);
        if (entry == tracks_.end()) continue;
        ++still_running;
        cut(entry->second, sequence->computed);
        is_steady = is_steady && entry->second.rows() < page_tokens;
    }
    if (is_steady && still_running == tracks_.size()) return;
    fill_all();
    std::erase_if(tracks_, [&](const auto& entry) {
        return std::ranges::find(running, entry.first, &Sequence::arrival) == running.end();
    });
}

// Forgets the rows of wrong draft tokens.
void MtpSource::cut(Track& track, int end) const {
    const int rows = std::clamp(end - track.first, 0, track.rows());
    track.tokens.resize(rows);
    track.outputs.resize(std::size_t{1} * (rows + 1) * shape_.width);
}

void MtpSource::begin_batch() {
    batch_.clear();
    outputs_.clear();
}

void MtpSource::add_rows(RowKind kind, int position, std::span<const Token> tokens, std::span<const float> outputs,
                         std::span<const Page> pages) {
    const int rows = static_cast<int>(tokens.size());
    batch_.segments.push_back(
        {kind, batch_.rows(), rows, position, pages.first(ceil_div(position + rows, page_tokens))});
    batch_.tokens.insert(batch_.tokens.end(), tokens.begin(), tokens.end());
    outputs = outputs.first(tokens.size() * shape_.width);
    outputs_.insert(outputs_.end(), outputs.begin(), outputs.end());
}

// Once they are filled in.
void MtpSource::drop_rows(Track& track) const {
    if (track.rows() == 0) return;
    const auto last = track.outputs.begin() + std::ptrdiff_t{track.rows()} * shape_.width;
    track.outputs = std::vector(last, last + shape_.width);  // which frees a prompt's
    track.first += track.rows();
    track.tokens.clear();
}

void MtpSource::fill_all() {
    begin_batch();
    for (const auto& [arrival, track] : tracks_) {
        for (int done = 0, rows = 0; done < track.rows(); done += rows) {
            rows = std::min(track.rows() - done, shape_.max_rows - batch_.rows());
            add_rows(RowKind::prompt, track.first + done, std::span(track.tokens).subspan(done, rows),
                     std::span(track.outputs).subspan(std::size_t{1} * done * shape_.width), track.pages);
            if (batch_.rows() < shape_.max_rows) continue;
            block_.fill(batch_, outputs_);
            begin_batch();
        }
    }
    if (batch_.rows() > 0) block_.fill(batch_, outputs_);
    for (auto& [arrival, track] : tracks_) drop_rows(track);
}

// Merges that were learnt early make the common tokens, of English and code above all. The short head saves most of the
// head's time, and cannot draft the others.
bool MtpSource::suits_short_head(const Generation& request) const {
    const auto recent = std::span(request.tokens).last(std::min(request.size(), recent_tokens));
    const auto missed = std::ranges::count_if(recent, [&](Token token) { return token >= mtp_.short_head_rows; });
    return static_cast<double>(missed) < 0.4 * mtp_.head_share * static_cast<double>(recent.size());
}

// A pass is too short to be worth interrupting.
std::vector<std::optional<DraftToken>> MtpSource::extend(std::span<Generation* const> requests, const Interrupted&) {
    const int rows_along = std::min(shape_.max_rows / static_cast<int>(requests.size()) - 1, most_rows_along);
    if (std::ranges::any_of(requests, [&](Generation* one) { return tracks_.at(one->arrival).rows() > rows_along; }))
        fill_all();
    const bool short_head = std::ranges::all_of(requests, [&](Generation* one) { return suits_short_head(*one); });

    begin_batch();
    for (Generation* request : requests) {
        const Track& track = tracks_.at(request->arrival);
        if (const std::span draft(request->draft); draft.empty()) {
            add_rows(RowKind::decode, track.first, std::span(request->tokens).subspan(track.first), track.outputs,
                     request->pages);
        } else {
            add_rows(RowKind::decode, request->computed + static_cast<int>(draft.size()), draft.last(1),
                     track.draft_output, request->pages);
        }
        RowQuery query = request->draft_query(short_head ? mtp_.short_head_rows : shape_.vocabulary_rows);
        query.hidden = true;
        batch_.outputs.push_back({batch_.rows() - 1, query});
    }

    std::vector<std::optional<DraftToken>> next;
    for (auto result = block_.predict(batch_, outputs_, short_head).begin(); Generation * request : requests) {
        Track& track = tracks_.at(request->arrival);
        drop_rows(track);
        track.draft_output.clear();
        block_.append_own_outputs(result->hidden, track.draft_output);
        next.push_back(request->pick_draft((result++)->candidates));
    }
    return next;
}

}  // namespace qwenrt
