#include "core/engine/generation.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/engine/logprobs.h"
#include "core/engine/prompt.h"

namespace qwenrt {
namespace {

// A think block closes on a line of its own, and an empty one holds an empty line.
std::vector<Token> closing_tokens(const Tokenizer& tokenizer, bool right_after_tag) {
    return tokenizer.encode(fmt::format("{}{}\n\n", right_after_tag ? "\n\n" : "\n", think_close),
                            {.parse_control = true});
}

void check_count(std::string_view name, std::optional<int> count) {
    if (count.value_or(0) < 0) fail(ErrorCode::invalid_argument, "{} is {}, but must be 0 or more", name, *count);
}

// If a prompt opens a think block that may hold nothing, closes the block at no cost to the answer.
std::vector<Token> prepare_prompt(const Model& model, std::vector<Token> prompt, const GenerateOptions& options) {
    if (options.reasoning_budget != 0) return prompt;
    check_tokens(model, prompt);
    const Tokenizer& tokenizer = model.tokenizer();
    if (opens_reasoning(tokenizer, prompt)) {
        const auto closing = closing_tokens(tokenizer, tokenizer.bytes(prompt.back()).ends_with('>'));
        prompt.insert(prompt.end(), closing.begin(), closing.end());
    }
    return prompt;
}

// In ascending order. A fill-in also ends where the model begins another.
std::vector<Token> end_tokens_for(const Model& model, std::span<const Token> prompt) {
    const Tokenizer& tokenizer = model.tokenizer();
    std::vector<Token> ends(tokenizer.end_tokens().begin(), tokenizer.end_tokens().end());
    if (std::ranges::count(prompt, tokenizer.find("<|fim_middle|>")) > 0) {
        for (const char* marker : {"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"}) {
            if (const auto token = tokenizer.find(marker)) ends.push_back(*token);
        }
    }
    // A tokenizer may have a few tokens that the weights have no rows for.
    std::erase_if(ends, [&](Token token) { return token >= model.info().vocabulary_rows; });
    std::ranges::sort(ends);
    ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
    return ends;
}

int real_tokens_of(const Model& model) { return std::min(model.tokenizer().size(), model.info().vocabulary_rows); }

Sampler make_sampler(const Model& model, std::span<const Token> prompt, const GenerateOptions& options,
                     std::span<const Token> end_tokens) {
    const bool may_think = options.reasoning_budget != 0 && !closes_reasoning(model.tokenizer(), prompt);
    const Sampling& recommended = may_think ? model.info().sampling : model.info().no_think_sampling;
    std::map<Token, float> bias = options.logit_bias;
    for (const Token token : end_tokens.first(options.ignore_eos ? end_tokens.size() : 0)) bias[token] = ban;
    const DryPenalty dry(options.dry, [tokenizer = model.tokenizer()](Token token) {
        return token >= 0 && token < tokenizer.size() ? tokenizer.bytes(token) : std::string_view();
    });
    return {resolve_sampling(options.sampling, recommended),
            real_tokens_of(model),
            bias,
            options.choice,
            dry,
            options.samplers};
}

}  // namespace

Generation::Generation(const Model& model, std::vector<Token> prompt, const GenerateOptions& options,
                       PieceCallback on_piece)
    : Task(model, prepare_prompt(model, std::move(prompt), options)),
      end_tokens_(end_tokens_for(model, tokens)),
      sampler_(make_sampler(model, tokens, options, end_tokens_)),
      speculates_(options.speculate),
      output_(model.chat_template(), options, opens_reasoning(model.tokenizer(), tokens)),
      on_piece_(std::move(on_piece)),
      on_prefill_(options.on_prefill),
      reasoning_budget_(options.reasoning_budget),
      logprobs_(options.logprobs),
      cache_group_(options.cache_group) {
    check_room_for_answer(model, tokens);
    const int room = model.plan().context - size();
    check_count("max_tokens", options.max_tokens);
    check_count("reasoning_budget", options.reasoning_budget);
    check_count("max_tool_calls", options.max_tool_calls);
    check_count("logprobs", options.logprobs);
    check_count("choice", options.choice);
    if (options.prompt_logprobs && size() > 1) scored_from = 0;
    max_size_ = size() + std::min(options.max_tokens.value_or(room), room);
    if (options.grammar) constrain(options);
    scope = CacheScope::of(options);
    if (scope.salt) boundaries = message_boundaries(model.tokenizer(), tokens);
    landmarks = chat_landmarks(model.tokenizer(), tokens);
}

void Generation::constrain(const GenerateOptions& options) {
    if (options.ignore_eos)
        fail(ErrorCode::invalid_argument, "a grammar ends the answer, and ignore_eos forbids that; drop one of them");
    using enum Constraint::Phase;
    const bool may_think =
        options.split_reasoning && options.reasoning_budget != 0 && begins_reply(model_.tokenizer(), tokens);
    constraint_.emplace(*options.grammar, model_, end_tokens_,
                        output_.in_reasoning() ? reasoning
                        : may_think            ? opening
                                               : answer);
}

RowQuery Generation::draft_query(int rows) {
    sampler_.observe(tokens, draft);
    return sampler_.draft_query(static_cast<int>(draft.size()), rows);
}

std::optional<DraftToken> Generation::pick_draft(const Candidates& candidates) {
    const int row = static_cast<int>(draft.size());
    if (!candidates.finite || candidates.best.empty()) {
        odds.expect(size() + row, /*token=*/-1, /*probability=*/0);  // a miss, so that a broken network is given up
        return std::nullopt;
    }
    const auto [token, probability] = sampler_.pick_draft(candidates.best, row);
    return DraftToken{token, odds.expect(size() + row, token, probability)};
}

void Generation::revise_draft(int most) {
    if (constraint_) constraint_->revise(draft, most);
}

// The prompt's rows if they are scored; the last token's, once the step reaches it; and those of the draft.
void Generation::add_outputs(Batch& batch, const Segment& segment) {
    for (int position = first_output(); position < std::min(computed + segment.rows, size() - 1); ++position)
        batch.outputs.push_back({segment.first_row + position - computed, {.logits = true}});
    queries_.clear();
    if (segment.rows < pending() || !wants_tokens()) return;
    sampler_.observe(tokens, draft);
    if (constraint_) constraint_->reserve_masks(static_cast<int>(draft.size()) + 1);
    for (int row = 0; row <= std::ssize(draft); ++row) {
        RowQuery& query = queries_.emplace_back(sampler_.query(row));
        query.logits = query.logits || logprobs_;
        if (constraint_) query.allowed = constraint_->mask(row);
        batch.outputs.push_back({segment.first_row + pending() - 1 + row, query});
    }
}

void Generation::fill_masks() {
    if (constraint_ && !queries_.empty() && !finished()) constraint_->fill_masks(draft);
}

int Generation::consume(const Segment& segment, std::span<const RowResult> results, Clock::time_point step_start) {
    if (is_generating) {
        const int right = sample(results);
        // Tokens that close the reasoning, and those computed again after a preemption, belong to neither rate.
        if (segment.kind == RowKind::decode) decode_.add(1 + right, step_start);
        return right;
    }
    const int done = segment.first_position + segment.rows;
    if (prefill_.tokens == 0) result_.cached_tokens = segment.first_position;
    score_prompt(results.first(results.size() - queries_.size()));
    if (done == prompt_size && !wants_tokens()) finish(FinishReason::length);
    sample(results.last(queries_.size()));
    prefill_.add(segment.rows, step_start);
    const std::chrono::duration<double, std::milli> elapsed = prefill_.time;
    undelivered_progress_ = {done, prompt_size, result_.cached_tokens, elapsed.count()};
    if (is_generating) result_.timings.first_token_ms = 1000 * seconds_since(submitted_);
    return 0;
}

void Generation::score_prompt(std::span<const RowResult> results) {
    for (const RowResult& result : results) {
        std::optional<ScoredToken> scored = score(result, tokens[*scored_from + 1]);
        if (!scored) return fail_on_non_finite(*scored_from);
        result_.prompt_logprobs.push_back(std::move(*scored));
        if (++*scored_from == prompt_size - 1) scored_from.reset();
    }
}

std::optional<ScoredToken> Generation::score(const RowResult& result, Token token) const {
    return score_token(result.logits, real_tokens_of(model_), token, logprobs_.value_or(0));
}

// Samples row after row for as long as each token is the one that the next row assumed, and returns how many were.
int Generation::sample(std::span<const RowResult> results) {
    const int first_size = size();
    const bool was_constrained = is_constrained();
    for (int row = 0; row < std::ssize(results) && !finished(); ++row) {
        if (const std::optional<Token> token = sampler_.pick(queries_[row], results[row], row)) {
            accept(logprobs_ ? *score(results[row], *token) : ScoredToken{{*token}}, /*was_speculated=*/row > 0);
        } else {
            fail_on_non_finite(size() - 1);
        }
        const bool is_as_drafted =
            row < std::ssize(draft) && size() == first_size + row + 1 && tokens.back() == draft[row];
        // Rows that were drafted during the reasoning have no masks.
        if (finished() || !is_as_drafted || is_constrained() != was_constrained) return row;
    }
    return 0;
}

void Generation::deliver() {
    if (const auto progress = std::exchange(undelivered_progress_, {}); progress && on_prefill_) on_prefill_(*progress);
    output_.stream(on_piece_);
}

// Appends a sampled token, and any that the reasoning budget then forces.
void Generation::accept(ScoredToken token, bool was_speculated) {
    is_generating = true;
    if (std::ranges::binary_search(end_tokens_, token.token)) {
        // A model that ends while it thinks still owes its answer.
        if (output_.lacks_answer()) return close_reasoning();
        result_.end_token = std::move(token);
        return finish(FinishReason::stop);
    }
    if (was_speculated) ++result_.speculated_tokens;
    if (output_.in_reasoning()) ++result_.reasoning_tokens;
    if (constraint_) {
        const bool trimmed = constraint_->space_is_separator();
        if (constraint_->take(token.token)) output_.begin_answer(trimmed);
    }
    append(std::move(token));
    if (constraint_ && !is_constrained() && !output_.in_reasoning()) constraint_->end_reasoning(/*separated=*/false);
    if (reasoning_budget_ && result_.reasoning_tokens >= *reasoning_budget_ && output_.in_reasoning())
        close_reasoning();
}

void Generation::finish(FinishReason reason) noexcept {
    if (finished()) return;
    if (reason != FinishReason::stop) output_.drop_unfinished_character();
    try {
        output_.finish(/*model_ended=*/reason == FinishReason::stop);
    } catch (const std::bad_alloc&) {
        return finish_with(no_memory_left);
    }
    if (output_.reached_line_limit()) return Task::finish(FinishReason::length);
    Task::finish(output_.is_complete() ? FinishReason::stop : reason);
}

Result Generation::take_result() noexcept {
    output_.move_into(result_);
    result_.prompt_tokens = prompt_size;
    tokens.erase(tokens.begin(), tokens.begin() + prompt_size);
    tokens.shrink_to_fit();  // only a request, which a lack of memory leaves unmet
    result_.tokens = std::move(tokens);
    result_.timings.prefill_tokens_per_s = prefill_.per_second();
    result_.timings.decode_tokens_per_s = decode_.per_second();
    return std::move(result_);
}

void Generation::Rate::add(int count, Clock::time_point start) {
    tokens += count;
    time += Clock::now() - start;
}

double Generation::Rate::per_second() const {
    return tokens == 0 ? 0 : tokens / std::chrono::duration<double>(time).count();
}

void Generation::append(ScoredToken token) {
    if (finished()) return;
    tokens.push_back(token.token);
    output_.append(std::move(token));
    if (output_.is_complete()) finish(FinishReason::stop);
    if (!wants_tokens() || output_.reached_line_limit()) finish(FinishReason::length);
}

void Generation::close_reasoning() {
    reasoning_budget_.reset();
    output_.drop_unfinished_character();
    for (const Token token : closing_tokens(model_.tokenizer(), result_.reasoning_tokens == 0)) {
        if (token >= real_tokens_of(model_)) {
            return finish_with(
                Error(ErrorCode::bad_file, "the model has no row for a token that closes its reasoning"));
        }
        append({{token}, std::vector<TokenLogprob>(logprobs_ > 0 ? 1 : 0, {token})});
    }
    if (constraint_) constraint_->end_reasoning(/*separated=*/true);
}

}  // namespace qwenrt
