#include "core/engine/logit_adjuster.h"

#include <algorithm>
#include <cmath>

#include "core/base/fail.h"

namespace qwenrt {

LogitAdjuster::LogitAdjuster(const Sampling& sampling, int real_tokens, const std::map<Token, float>& bias,
                             DryPenalty dry)
    : real_tokens_(real_tokens),
      repeat_penalty_(*sampling.repeat_penalty),
      presence_penalty_(sampling.presence_penalty.value_or(0)),
      frequency_penalty_(sampling.frequency_penalty.value_or(0)),
      dry_(std::move(dry)),
      is_penalized_(repeat_penalty_ == 1 ? 0 : real_tokens) {
    for (const auto& [token, value] : bias) {
        if (token < 0 || token >= real_tokens) {
            fail(ErrorCode::invalid_argument, "logit_bias names token {}, but the vocabulary is 0 to {}", token,
                 real_tokens - 1);
        }
        if (!std::isfinite(value) && value != ban) {
            fail(ErrorCode::invalid_argument, "the logit_bias of token {} is {}, but must be finite or -inf", token,
                 value);
        }
        entries_[token].bias = value;
    }
    biases_ = {summed_biases()};
}

void LogitAdjuster::observe(std::span<const Token> sequence, std::span<const Token> draft) {
    const bool is_prompt = observed_ == 0;
    const std::span<const Token> fresh = sequence.subspan(observed_);
    observed_ = sequence.size();

    for (; penalized_.size() > penalized_counts_.front(); penalized_.pop_back())
        is_penalized_[penalized_.back()] = false;
    for (const Token token : fresh) penalize(token);
    penalized_counts_ = {penalized_.size()};
    for (const Token token : draft) {
        penalize(token);
        penalized_counts_.push_back(penalized_.size());
    }

    if (presence_penalty_ == 0 && frequency_penalty_ == 0 && !dry_.is_on()) return;
    for (const Token token : fresh.first(is_prompt ? 0 : fresh.size())) count(token, 1);
    // A draft grows a token at a time, and its earlier rows stay as they are.
    const auto same_tokens = std::ranges::mismatch(draft, draft_).in1 - draft.begin();
    biases_.resize(fresh.empty() ? same_tokens + 1 : 0);
    draft_.assign(draft.begin(), draft.end());
    for (std::size_t row = 0; row <= draft.size(); ++row) {
        if (row > 0) count(draft[row - 1], 1);
        if (row == biases_.size()) biases_.push_back(summed_biases(dry_.after(sequence, draft.first(row))));
    }
    for (const Token token : draft) count(token, -1);
}

RowQuery LogitAdjuster::query(int row) const {
    return {.real_tokens = real_tokens_,
            .repeat_penalty = repeat_penalty_,
            .penalized = std::span(penalized_).first(penalized_counts_[row]),
            .bias = biases_[biases_.size() == 1 ? 0 : row]};
}

void LogitAdjuster::penalize(Token token) {
    if (token >= std::ssize(is_penalized_) || is_penalized_[token]) return;
    penalized_.push_back(token);
    is_penalized_[token] = true;
}

void LogitAdjuster::count(Token token, int change) {
    if (token < real_tokens_ && (presence_penalty_ != 0 || frequency_penalty_ != 0)) entries_[token].count += change;
}

std::vector<TokenBias> LogitAdjuster::summed_biases(const std::map<Token, float>& dry) const {
    std::vector<TokenBias> sums;
    sums.reserve(entries_.size());
    for (const auto& [token, entry] : entries_) {
        const float penalty =
            entry.count > 0 ? presence_penalty_ + frequency_penalty_ * static_cast<float>(entry.count) : 0;
        if (entry.bias != penalty) sums.push_back({token, entry.bias - penalty});
    }
    const auto others = std::ssize(sums);
    for (const auto& [token, penalty] : dry) {
        const auto same = std::ranges::lower_bound(sums.begin(), sums.begin() + others, token, {}, &TokenBias::token);
        if (same != sums.begin() + others && same->token == token) {
            same->bias -= penalty;
        } else if (token < real_tokens_) {
            sums.push_back({token, -penalty});
        }
    }
    std::ranges::inplace_merge(sums, sums.begin() + others, {}, &TokenBias::token);
    return sums;
}

}  // namespace qwenrt
