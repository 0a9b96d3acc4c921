#include "core/backend/candidates.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "core/base/numbers.h"

namespace qwenrt {
namespace {

constexpr int block_logits = 64;
constexpr float infinity = std::numeric_limits<float>::infinity();

// The best `count` of what it is offered, in amortized constant time for each offer.
class Shortlist {
public:
    explicit Shortlist(int count) : count_(count) { entries_.reserve(2 * count_); }

    // `count` entries are at least this high.
    [[nodiscard]] float threshold() const { return threshold_; }

    void offer(Token token, float logit) {
        if (logit < threshold_) return;
        entries_.push_back({token, logit});
        if (entries_.size() == 2 * count_) prune();
    }

    std::vector<Candidate> finish() && {
        if (entries_.size() > count_) prune();
        std::ranges::sort(entries_, ranks_before);
        return std::move(entries_);
    }

private:
    void prune() {
        const auto last = entries_.begin() + static_cast<std::ptrdiff_t>(count_) - 1;
        std::nth_element(entries_.begin(), last, entries_.end(), ranks_before);
        threshold_ = last->logit;
        entries_.resize(count_);
    }

    std::size_t count_;
    float threshold_ = -infinity;
    std::vector<Candidate> entries_;
};

// Whether a block is finite and everywhere below `threshold`, as nearly all are. No branches, so that it vectorizes.
bool is_finite_and_below(const float* block, float threshold) {
    int ordinary = 0;
    for (int i = 0; i < block_logits; ++i) {
        ordinary += static_cast<int>(block[i] < threshold) & static_cast<int>(block[i] > -infinity);
    }
    return ordinary == block_logits;
}

// The tokens that `allowed` and `real_tokens` leave, as a mask of whole blocks.
std::vector<std::uint32_t> eligible_tokens(const RowQuery& query, int rows) {
    std::vector<std::uint32_t> mask(mask_words(round_up(rows, block_logits)), ~0U);
    std::ranges::copy(query.allowed, mask.begin());
    for (Token token = query.real_tokens; token < rows; ++token) remove_token(mask, token);
    return mask;
}

}  // namespace

Candidates select_candidates(std::span<const float> logits, const RowQuery& query) {
    const int rows = static_cast<int>(logits.size());
    Shortlist shortlist(std::clamp(query.top_k, 1, rows));
    // The few tokens with adjustments are offered first. Each leaves the mask, which then holds the plain ones.
    std::vector<std::uint32_t> mask = eligible_tokens(query, rows);
    std::vector<bool> is_penalized(query.bias.empty() ? 0 : rows);
    if (!query.bias.empty()) {
        for (const Token token : query.penalized) is_penalized[token] = true;
    }
    const auto offer_adjusted = [&](Token token, float penalty, float bias) {
        if (has_token(mask, token) && bias != ban && std::isfinite(logits[token]))
            shortlist.offer(token, penalize(logits[token], penalty) + bias);
        remove_token(mask, token);
    };
    for (const auto [token, bias] : query.bias)
        offer_adjusted(token, is_penalized[token] ? query.repeat_penalty : 1, bias);
    for (const Token token : query.penalized) offer_adjusted(token, query.repeat_penalty, 0);

    for (int first = 0; first < rows; first += block_logits) {
        const int end = std::min(first + block_logits, rows);
        const bool has_plain = (mask[first / 32] | mask[first / 32 + 1]) != 0;
        const float threshold = has_plain ? shortlist.threshold() : infinity;
        if (end - first == block_logits && is_finite_and_below(&logits[first], threshold)) continue;
        for (Token token = first; token < end; ++token) {
            if (!std::isfinite(logits[token])) return {.finite = false};
            if (logits[token] >= shortlist.threshold() && has_token(mask, token)) shortlist.offer(token, logits[token]);
        }
    }
    return {.best = std::move(shortlist).finish()};
}

RowResult answer_query(const RowQuery& query, std::span<const float> logits, std::span<const float> hidden) {
    return {query.top_k > 0 ? select_candidates(logits, query) : Candidates{},
            logits.first(query.logits ? logits.size() : 0), hidden.first(query.hidden ? hidden.size() : 0)};
}

void adjust_logits(std::span<float> logits, const RowQuery& query) {
    for (const Token token : query.penalized) logits[token] = penalize(logits[token], query.repeat_penalty);
    for (const auto [token, bias] : query.bias) logits[token] = bias == ban ? ban : logits[token] + bias;
    if (!query.allowed.empty()) {
        for (Token token = 0; token < query.real_tokens; ++token) {
            if (!has_token(query.allowed, token)) logits[token] = ban;
        }
    }
    std::ranges::fill(logits.subspan(query.real_tokens), ban);
}

}  // namespace qwenrt
