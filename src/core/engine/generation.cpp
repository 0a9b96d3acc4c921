#include "core/engine/generation.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "core/base/boundary.h"
#include "core/base/fail.h"
#include "core/engine/logprobs.h"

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

// Checks a prompt. If it opens a think block that may hold nothing, closes the block at no cost to the answer.
std::vector<Token> prepare_prompt(const Model& model, std::vector<Token> prompt, const GenerateOptions& options) {
    check_tokens(model, prompt);
    const Tokenizer& tokenizer = model.tokenizer();
    if (options.reasoning_budget == 0 && opens_reasoning(tokenizer, prompt)) {
        const auto closing = closing_tokens(tokenizer, tokenizer.bytes(prompt.back()).ends_with('>'));
        prompt.insert(prompt.end(), closing.begin(), closing.end());
        check_tokens(model, prompt);
    }
    if (std::ssize(prompt) >= context_of_request(model)) {
        fail(ErrorCode::context_full,
             "the prompt has {} tokens, which leaves no room for an answer in a context of {}{}", prompt.size(),
             context_of_request(model), context_remedy(model));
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

Sampler make_sampler(const Model& model, const GenerateOptions& options, std::span<const Token> end_tokens) {
    const Sampling& recommended =
        options.reasoning_budget == 0 ? model.info().no_think_sampling : model.info().sampling;
    return {resolve_sampling(options.sampling, recommended),
            std::min(model.tokenizer().size(), model.info().vocabulary_rows),
            options.ignore_eos ? end_tokens : std::span<const Token>{}};
}

}  // namespace

void check_tokens(const Model& model, std::span<const Token> tokens) {
    if (tokens.empty()) fail(ErrorCode::invalid_argument, "the prompt is empty; it needs at least one token");
    const int rows = model.info().vocabulary_rows;
    const auto stray = std::ranges::find_if(tokens, [&](Token token) { return token < 0 || token >= rows; });
    if (stray == tokens.end()) return;
    fail(ErrorCode::invalid_argument, "token {} at position {} is outside the model's vocabulary of 0 to {}", *stray,
         stray - tokens.begin(), rows - 1);
}

int context_of_request(const Model& model) { return std::min(model.plan().context, model.info().trained_context); }

std::string context_remedy(const Model& model) {
    return model.plan().context < model.info().trained_context ? "; shorten it or raise the context (-c)"
                                                               : ", all that the model was trained for; shorten it, or "
                                                                 "extend that with --rope-scaling, --rope-scale and -c";
}

Generation::Generation(RequestId id, const Model& model, std::vector<Token> prompt, const GenerateOptions& options,
                       PieceCallback on_piece)
    : Sequence{.tokens = prepare_prompt(model, std::move(prompt), options)},
      id_(id),
      tokenizer_(model.tokenizer()),
      end_tokens_(end_tokens_for(model, tokens)),
      sampler_(make_sampler(model, options, end_tokens_)),
      output_(model.chat_template(), options, opens_reasoning(tokenizer_, tokens)),
      on_piece_(std::move(on_piece)),
      reasoning_budget_(options.reasoning_budget),
      logprobs_(options.logprobs) {
    check_count("max_tokens", options.max_tokens);
    check_count("reasoning_budget", options.reasoning_budget);
    check_count("max_tool_calls", options.max_tool_calls);
    check_count("logprobs", options.logprobs);
    if (options.speculate) drafter_.emplace();
    const int room = context_of_request(model) - size();
    max_size_ = size() + std::min(options.max_tokens.value_or(room), room);
    result_.prompt_tokens = prompt_size = size();
    scope = CacheScope::of(options);
    if (scope.salt) boundaries = message_boundaries(tokenizer_, tokens);
}

CandidateQuery Generation::query() const {
    CandidateQuery query = sampler_.query();
    if (logprobs_) query.count = 0;
    return query;
}

std::optional<ScoredToken> Generation::pick(std::span<const float> logits, int row) {
    const std::optional<Token> token = sampler_.pick(logits, row);
    if (!token) return std::nullopt;
    return logprobs_ ? score_token(logits.first(sampler_.query().real_tokens), *token, *logprobs_)
                     : ScoredToken{{*token}};
}

std::vector<Token> Generation::draft(int most, double row_cost) {
    if (!drafter_) return {};
    drafter_->observe(tokens);
    return drafter_->propose(tokens, std::min(most, max_size_ - size() - 1), row_cost);
}

void Generation::record_step(const Segment& segment, Clock::duration time) {
    if (prefill_.tokens == 0) result_.cached_tokens = segment.first_position;
    // Forced tokens, and tokens computed again after a preemption, belong to neither rate.
    if (is_generating && segment.kind == RowKind::prompt) return;
    Rate& rate = is_generating ? decode_ : prefill_;
    rate.tokens += is_generating ? 1 : segment.rows;
    rate.time += time;
}

void Generation::accept(ScoredToken token, bool was_speculated) {
    if (was_speculated) ++decode_.tokens;
    if (!std::exchange(is_generating, true)) {
        result_.timings.first_token_ms = std::chrono::duration<double, std::milli>(Clock::now() - submitted_).count();
    }
    if (std::ranges::binary_search(end_tokens_, token.token)) {
        // A model that ends while it thinks still owes its answer.
        return output_.lacks_answer() ? close_reasoning() : finish(FinishReason::stop);
    }
    if (was_speculated) ++result_.speculated_tokens;
    if (output_.in_reasoning()) ++result_.reasoning_tokens;
    append(std::move(token));
    if (reasoning_budget_ && result_.reasoning_tokens >= *reasoning_budget_ && output_.in_reasoning())
        close_reasoning();
}

void Generation::finish(FinishReason reason) noexcept {
    if (finished_) return;
    if (reason != FinishReason::stop) output_.drop_unfinished_character();
    try {
        output_.finish(/*model_ended=*/reason == FinishReason::stop);
    } catch (const std::bad_alloc&) {
        return finish(no_memory_left);
    }
    finished_ = true;
    result_.finish_reason = output_.is_complete() ? FinishReason::stop : reason;
}

void Generation::finish(const Error& error) noexcept {
    if (std::exchange(finished_, true)) return;
    result_.finish_reason = FinishReason::error;
    result_.error = error;
}

Result Generation::take_result() noexcept {
    output_.move_into(result_);
    tokens.erase(tokens.begin(), tokens.begin() + result_.prompt_tokens);
    tokens.shrink_to_fit();  // only a request, which a lack of memory leaves unmet
    result_.tokens = std::move(tokens);
    result_.timings.prefill_tokens_per_s = prefill_.per_second();
    result_.timings.decode_tokens_per_s = decode_.per_second();
    return std::move(result_);
}

double Generation::Rate::per_second() const {
    return tokens == 0 ? 0 : tokens / std::chrono::duration<double>(time).count();
}

void Generation::append(ScoredToken token) {
    if (finished_) return;
    tokens.push_back(token.token);
    output_.append(std::move(token));
    if (output_.is_complete()) finish(FinishReason::stop);
    if (!wants_tokens()) finish(FinishReason::length);
}

void Generation::close_reasoning() {
    reasoning_budget_.reset();
    output_.drop_unfinished_character();
    for (const Token token : closing_tokens(tokenizer_, result_.reasoning_tokens == 0)) {
        if (token >= sampler_.query().real_tokens) {
            return finish(Error(ErrorCode::bad_file, "the model has no row for a token that closes its reasoning"));
        }
        append({{token}, std::vector<TokenLogprob>(logprobs_ > 0 ? 1 : 0, {token})});
    }
}

}  // namespace qwenrt
