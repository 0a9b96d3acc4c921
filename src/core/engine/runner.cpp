#include "core/engine/runner.h"

#include <algorithm>
#include <cmath>
#include <new>
#include <utility>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/model/generation_defaults.h"

namespace qwenrt {
namespace {

// With the row before them, they are as many as a GPU's decode kernel takes.
constexpr int most_draft_tokens = 15;

Generation& generation_of(Sequence* sequence) { return static_cast<Generation&>(*sequence); }

Error non_finite_error(const Model& model, int position) {
    return {ErrorCode::numerical,
            fmt::format("{} produced non-finite logits at position {}; its weights may be damaged, "
                        "so download or convert it again",
                        model.info().name, position)};
}

void clear(Batch& batch) {
    batch.tokens.clear();
    batch.segments.clear();
    batch.outputs.clear();
}

}  // namespace

Runner::Runner(Model model, const EngineOptions& options)
    : model_(std::move(model)),
      shape_(model_.impl().stages.back().shape),
      uses_gpu_(std::ranges::any_of(model_.impl().stages, &Stage::on_gpu)),
      transformer_(model_.impl().stages, options.threads > 0 ? options.threads : model_.impl().threads),
      pages_(shape_.pages, [this](Page from, Page to) { transformer_.copy_page(from, to); }),
      scheduler_(pages_, shape_.max_rows, std::min(options.parallel, shape_.max_outputs), options.prefill_chunk) {}

RequestId Runner::submit(std::vector<Token> prompt, const GenerateOptions& options, PieceCallback on_piece) {
    const RequestId id = last_id_ + 1;
    // It joins the others only once nothing more can fail.
    std::map<RequestId, Generation> fresh;
    scheduler_.add(fresh
                       .try_emplace(id, id, model_, std::move(prompt), with_model_defaults(options, model_.info()),
                                    std::move(on_piece))
                       .first->second);
    requests_.merge(fresh);
    return last_id_ = id;
}

void Runner::step(const std::stop_token& stop) {
    end_cancelled();
    try {
        if (!thrown_ && !stop.stop_requested()) advance(stop);
    } catch (const std::exception&) {
        if (scheduler_.running().empty()) throw;
        const Error error = current_error(run_engine);
        for (Sequence* sequence : scheduler_.running()) generation_of(sequence).finish(error);
    }
    deliver_running();
    end_cancelled();
    if (thrown_) throw CallbackException{std::exchange(thrown_, nullptr)};
}

void Runner::cancel(RequestId id) {
    const std::scoped_lock lock(cancelled_mutex_);
    if (id <= last_id_) cancelled_.push_back(id);
}

void Runner::forget(RequestId id) noexcept {
    ended_.erase(id);
    if (const auto entry = requests_.find(id); entry != requests_.end()) {
        scheduler_.remove(entry->second);
        requests_.erase(entry);
    }
}

std::optional<Result> Runner::take_result(RequestId id) {
    const auto entry = ended_.extract(id);
    return entry ? std::optional(entry.mapped().take_result()) : std::nullopt;
}

std::vector<Finished> Runner::take_results() {
    std::vector<Finished> results;
    results.reserve(ended_.size());
    for (auto& [id, request] : ended_) results.push_back({id, request.take_result()});
    ended_.clear();
    return results;
}

EngineStatus Runner::status() const {
    const int running = static_cast<int>(scheduler_.running().size());
    return {running, static_cast<int>(requests_.size()) - running, pages_.in_use() * page_tokens,
            scheduler_.preemptions()};
}

void Runner::end_cancelled() {
    std::unique_lock lock(cancelled_mutex_);
    const std::vector<RequestId> ids = std::exchange(cancelled_, {});
    lock.unlock();  // a callback may cancel
    for (const RequestId id : ids) {
        const auto entry = requests_.find(id);
        if (entry == requests_.end()) continue;
        entry->second.finish(FinishReason::cancelled);
        deliver(entry->second);
    }
}

bool Runner::all_cancelled(Chunks chunks) {
    const std::scoped_lock lock(cancelled_mutex_);
    return std::ranges::all_of(chunks, [&](const Scheduler::Chunk& chunk) {
        return std::ranges::find(cancelled_, generation_of(chunk.sequence).id()) != cancelled_.end();
    });
}

// Runs one batch. An interrupted batch commits nothing, so it can simply run again.
void Runner::advance(const std::stop_token& stop) {
    const Clock::time_point start = Clock::now();
    const std::vector<Scheduler::Chunk> chunks = scheduler_.next_step();
    if (chunks.empty()) return;
    build_batch(chunks);
    if (!transformer_.forward(batch_, [&] { return stop.stop_requested() || all_cancelled(chunks); })) return;

    transformer_.profiler().start();
    std::vector<Picks> picks;
    for (const auto& [sequence, rows] : chunks) {
        pages_.commit(*sequence, rows);
        picks.push_back(sample(generation_of(sequence), batch_.segments[picks.size()]));
    }
    transformer_.profiler().lap(Activity::sampling);

    const Clock::duration time = Clock::now() - start;
    const int count = static_cast<int>(chunks.size());
    if (batch_.segments.back().kind == RowKind::decode) {
        draft_cost_.record(count, batch_.rows() - count, std::chrono::duration<double>(time).count());
    } else {
        draft_cost_.forget_plain_time();
    }
    for (int index = 0; index < count; ++index) {
        Generation& request = generation_of(chunks[index].sequence);
        request.record_step(batch_.segments[index], time);
        accept(request, picks[index]);
    }
}

void Runner::build_batch(Chunks chunks) {
    // Beside a prompt, arithmetic binds, and a wrong draft token would cost as much as a right one saves.
    const bool only_decodes = chunks.back().sequence->kind() == RowKind::decode;
    // On a GPU, a prompt's last bits depend on the steps that it falls into, which a neighbour's drafts would shift.
    const bool may_draft = only_decodes && (!uses_gpu_ || requests_.size() == 1);
    clear(batch_);
    for (const auto& [sequence, rows] : chunks) {
        Generation& request = generation_of(sequence);
        const auto draft_tokens = may_draft ? draft(request, static_cast<int>(chunks.size())) : std::vector<Token>{};
        const int last_known_row = batch_.rows() + rows - 1;
        add_segment(batch_, request, rows, draft_tokens);
        if (rows < request.pending() || !request.wants_tokens()) continue;
        request.sampler().observe(request.tokens);
        for (int row = 0; row <= std::ssize(draft_tokens); ++row) {
            batch_.outputs.push_back({last_known_row + row, request.query()});
        }
    }
}

// A step's requests share its outputs evenly, and each of them waits for every drafted row.
std::vector<Token> Runner::draft(Generation& request, int requests) {
    const double row_cost = model_.impl().draft_row_cost.value_or(draft_cost_.per_row());
    std::vector<Token> draft_tokens =
        request.draft(std::min(shape_.max_outputs / requests - 1, most_draft_tokens), row_cost * requests);
    if (!pages_.grow(request, static_cast<int>(draft_tokens.size()))) draft_tokens.clear();
    return draft_tokens;
}

// Samples the segment's outputs for as long as each token is the one that the next row assumed.
Runner::Picks Runner::sample(Generation& request, const Segment& segment) {
    const int end_row = segment.first_row + segment.rows;
    Picks picks;
    for (auto output = std::ranges::lower_bound(batch_.outputs, segment.first_row, {}, &Output::row);
         output != batch_.outputs.end() && output->row < end_row; ++output) {
        if (!picks.empty() && (!picks.back() || picks.back()->token != batch_.tokens[output->row])) break;
        const int index = static_cast<int>(output - batch_.outputs.begin());
        const int row = static_cast<int>(picks.size());
        if (output->query.count == 0) {
            picks.push_back(request.pick(transformer_.logits(index), row));
        } else {
            const std::optional<Token> token = request.sampler().pick(transformer_.candidates(index), row);
            picks.push_back(token ? std::optional(ScoredToken{{*token}}) : std::nullopt);
        }
    }
    return picks;
}

void Runner::accept(Generation& request, const Picks& picks) {
    for (std::size_t row = 0; row < picks.size(); ++row) {
        if (row > 0) {
            // Tokens that the reasoning budget forces make the later rows wrong.
            if (request.finished() || request.pending() != 1) return;
            pages_.commit(request, 1);
        }
        if (!picks[row]) return request.finish(non_finite_error(model_, request.size() - 1));
        request.accept(*picks[row], /*was_speculated=*/row > 0);
    }
    if (request.pending() == 0 && !request.wants_tokens()) request.finish(FinishReason::length);
}

void Runner::deliver_running() {
    const std::vector<Sequence*>& running = scheduler_.running();
    for (std::size_t index = 0; index < running.size();) {
        if (!deliver(generation_of(running[index]))) ++index;
    }
}

// Streams the request's new text. If it has finished, retires it and returns true.
bool Runner::deliver(Generation& request) {
    try {
        request.stream();
    } catch (...) {
        if (!thrown_) thrown_ = std::current_exception();
        request.finish(FinishReason::cancelled);
    }
    if (!request.finished()) return false;
    scheduler_.remove(request);
    ended_.insert(requests_.extract(request.id()));
    return true;
}

void Runner::score(std::span<const Token> tokens, int first, const LogitsCallback& on_logits,
                   const std::stop_token& stop) {
    check_tokens(model_, tokens);
    if (std::ssize(tokens) > context_of_request(model_)) {
        fail(ErrorCode::context_full, "the text has {} tokens, but the context holds {}{}", tokens.size(),
             context_of_request(model_), context_remedy(model_));
    }
    if (first < 0 || first >= std::ssize(tokens)) {
        fail(ErrorCode::invalid_argument, "the first position to score is {}, but must be from 0 to {}", first,
             tokens.size() - 1);
    }
    Sequence sequence{.tokens = {tokens.begin(), tokens.end()}};
    try {
        scheduler_.make_room(sequence, first);
        while (sequence.pending() > 0) score_chunk(sequence, first, on_logits, stop);
    } catch (...) {
        pages_.release(sequence);
        throw;
    }
    pages_.release(sequence);
}

void Runner::score_chunk(Sequence& sequence, int first, const LogitsCallback& on_logits, const std::stop_token& stop) {
    const int start = sequence.computed;
    const int silent_rows = std::max(first - start, 0);
    const int rows = std::min({sequence.pending(), shape_.max_rows, silent_rows + shape_.max_outputs});
    clear(batch_);
    add_segment(batch_, sequence, rows);
    for (int row = silent_rows; row < rows; ++row) batch_.outputs.push_back({.row = row});
    if (!transformer_.forward(batch_, [&] { return stop.stop_requested(); })) {
        fail(ErrorCode::cancelled, "scoring was stopped at position {} of {}", start, sequence.size());
    }
    pages_.commit(sequence, rows);

    for (int row = silent_rows; row < rows; ++row) {
        const std::span<const float> logits = transformer_.logits(row - silent_rows);
        if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
            throw non_finite_error(model_, start + row);
        }
        call_back(on_logits, start + row, logits);
    }
}

}  // namespace qwenrt
