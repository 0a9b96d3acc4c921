#include "core/backend/candidates.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

namespace qwenrt {
namespace {

constexpr int block_logits = 64;
constexpr float infinity = std::numeric_limits<float>::infinity();

constexpr auto ranks_before = [](const Candidate& a, const Candidate& b) {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
};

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

// Whether a block is finite and nowhere above `threshold`, as nearly all are. No branches, so that it vectorizes.
bool is_unremarkable(const float* block, float threshold) {
    int ordinary = 0;
    for (int i = 0; i < block_logits; ++i) {
        ordinary += static_cast<int>(block[i] <= threshold) & static_cast<int>(block[i] > -infinity);
    }
    return ordinary == block_logits;
}

}  // namespace

Candidates select_candidates(std::span<const float> logits, const CandidateQuery& query) {
    const int rows = static_cast<int>(logits.size());
    std::vector<bool> banned(rows);
    std::vector<bool> penalized(rows);
    for (const Token token : query.banned) banned[token] = true;
    for (const Token token : query.penalized) penalized[token] = true;
    const auto allowed = [&](Token token) { return token < query.real_tokens && !banned[token]; };

    Shortlist shortlist(std::clamp(query.count, 1, rows));
    for (int first = 0; first < rows; first += block_logits) {
        const int end = std::min(first + block_logits, rows);
        if (end - first == block_logits && is_unremarkable(&logits[first], shortlist.threshold())) continue;
        for (Token token = first; token < end; ++token) {
            const float logit = logits[token];
            if (!std::isfinite(logit)) return {.finite = false};
            if (logit > shortlist.threshold() && allowed(token) && !penalized[token]) shortlist.offer(token, logit);
        }
    }
    for (const Token token : query.penalized) {
        if (allowed(token)) shortlist.offer(token, penalize(logits[token], query.repeat_penalty));
    }
    return {.best = std::move(shortlist).finish()};
}

}  // namespace qwenrt
