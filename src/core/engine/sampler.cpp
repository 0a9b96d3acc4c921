#include "core/engine/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <utility>

#include "core/backend/candidates.h"
#include "core/base/fail.h"

namespace qwenrt {
namespace {

// Enough to tell how sure a drafting network is.
constexpr int least_draft_candidates = 8;

Token draw(std::span<const Weighted> tokens, double uniform) {
    double remaining = uniform * mass(tokens);
    for (const Weighted& token : tokens) {
        remaining -= token.weight;
        if (remaining < 0) return token.token;
    }
    return tokens.back().token;
}

// SplitMix64's output function.
std::uint64_t scramble(std::uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

}  // namespace

Sampler::Sampler(const Sampling& sampling, int real_tokens, const std::map<Token, float>& bias, int choice,
                 const DryPenalty& dry, const std::optional<std::vector<SamplerStep>>& order)
    : Sampler(sampling, SamplerPlan(sampling, dry, order), real_tokens, bias, choice, dry) {}

Sampler::Sampler(const Sampling& sampling, const SamplerPlan& plan, int real_tokens, const std::map<Token, float>& bias,
                 int choice, const DryPenalty& dry)
    : top_k_(*plan.usual.temperature == 0 ? 1 : *plan.usual.top_k),
      scale_(std::numbers::log2e_v<float> / std::max(*plan.usual.temperature, std::numeric_limits<float>::min())),
      top_p_(*plan.usual.top_p),
      min_p_(*plan.usual.min_p),
      seed_(*sampling.seed ^ scramble(choice)),
      adjuster_(plan.usual, real_tokens, bias, plan.has_early_dry ? dry : DryPenalty()) {
    if (!plan.steps.empty()) top_k_ = chain_.emplace(plan.steps, sampling, real_tokens, dry).candidates_needed();
    if (top_k_ > 1 && top_k_ >= real_tokens) top_k_ = 0;
}

RowQuery Sampler::query(int row) const {
    RowQuery query = adjuster_.query(row);
    query.logits = top_k_ == 0 || top_k_ > max_candidates || query.bias.size() > max_biases;
    query.top_k = query.logits ? 0 : top_k_;
    return query;
}

std::optional<Token> Sampler::pick(RowQuery query, const RowResult& result, int row) {
    const bool on_host = std::exchange(query.top_k, std::max(top_k_, 1)) == 0;
    const Candidates& found = on_host ? select_candidates(result.logits, query) : result.candidates;
    if (!found.finite) return std::nullopt;
    if (found.best.empty()) fail(ErrorCode::invalid_argument, "logit_bias bans every token that could come next");
    return top_k_ > 0 ? pick_among(found.best, row) : pick_from_row(query, result.logits, found.best.front(), row);
}

RowQuery Sampler::draft_query(int row, int rows) {
    RowQuery query = adjuster_.query(row);
    query.top_k = std::clamp(top_k_, least_draft_candidates, max_candidates);
    query.real_tokens = std::min(query.real_tokens, rows);
    draft_penalized_.clear();
    std::ranges::copy_if(query.penalized, std::back_inserter(draft_penalized_), [&](Token one) { return one < rows; });
    query.penalized = draft_penalized_;
    const auto known = std::ranges::lower_bound(query.bias, rows, {}, &TokenBias::token) - query.bias.begin();
    query.bias = query.bias.first(std::min<std::ptrdiff_t>(known, max_biases));
    return query;
}

Weighted Sampler::pick_draft(std::span<const Candidate> candidates, int row) const {
    // Without top-k, a draw goes through the whole row by rising token, which candidates cannot imitate.
    const Token token = pick_among(candidates.first(std::clamp<std::size_t>(top_k_, 1, candidates.size())), row);
    const float logit = std::ranges::find(candidates, token, &Candidate::token)->logit;
    float odds = 0;
    for (const Candidate& other : candidates) odds += std::exp(other.logit - logit);
    return {token, std::isfinite(odds) ? 1 / odds : 0};
}

Token Sampler::pick_among(std::span<const Candidate> candidates, int row) const {
    if (chain_) return draw(chain_->apply({candidates.begin(), candidates.end()}, row), uniform(row));
    const Candidate best = candidates.front();
    std::vector<Weighted> tokens{{best.token, 1}};
    for (const auto& [token, logit] : candidates.subspan(1)) {
        tokens.push_back({token, exp2_negative((best.logit - logit) * scale_)});
    }
    if (top_p_ < 1) keep_nucleus(tokens, top_p_ * mass(tokens));
    std::erase_if(tokens, [&](const Weighted& token) { return token.weight < min_p_; });
    return draw(tokens, uniform(row));
}

Token Sampler::pick_from_row(const RowQuery& query, std::span<const float> logits, Candidate best, int row) {
    adjusted_.assign(logits.begin(), logits.end());
    adjust_logits(adjusted_, query);
    if (chain_) {
        std::vector<Candidate> allowed;
        for (Token token = 0; token < query.real_tokens; ++token) {
            if (adjusted_[token] != ban) allowed.push_back({token, adjusted_[token]});
        }
        return allowed.empty() ? best.token : pick_among(allowed, row);
    }
    weights_.assign(std::span(adjusted_).first(query.real_tokens), best.logit, scale_);
    weights_.set(best.token, 1);  // also where the penalty overflowed
    const double total = weights_.add_up();
    if (top_p_ == 1 && min_p_ == 0) return weights_.token_at(uniform(row) * total).value_or(best.token);

    // The tokens below an even share of what top-p drops cannot, all together, reach into the nucleus.
    const auto even_share = static_cast<float>((1 - top_p_) * total / query.real_tokens);
    const float lightest = std::max({even_share, min_p_, std::numeric_limits<float>::min()});
    std::vector<Weighted> tokens = weights_.at_least(lightest);
    if (top_p_ < 1) keep_nucleus(tokens, top_p_ * total);
    return draw(tokens, uniform(row));
}

// In [0, 1).
double Sampler::uniform(int row) const {
    const std::uint64_t bits = scramble(scramble(seed_) + (adjuster_.observed() + row + 1) * 0x9e3779b97f4a7c15);
    return static_cast<double>(bits >> 11) * 0x1p-53;
}

}  // namespace qwenrt
