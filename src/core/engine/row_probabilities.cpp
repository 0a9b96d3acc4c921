#include "core/engine/row_probabilities.h"

#include <array>
#include <numeric>

#include "core/base/numbers.h"

// Wider vectors halve the time, and change no bit. Clones need glibc's ifunc, which runs before ThreadSanitizer is
// ready.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__SANITIZE_THREAD__)
#define QWENRT_ALSO_FOR_AVX2 __attribute__((target_clones("avx2", "default")))
#else
#define QWENRT_ALSO_FOR_AVX2
#endif

namespace qwenrt {
namespace {

constexpr int block_tokens = 128;

QWENRT_ALSO_FOR_AVX2 void weigh(std::span<const float> logits, float best, float scale, float* weights) {
    for (const float logit : logits) *weights++ = exp2_negative((best - logit) * scale);
}

QWENRT_ALSO_FOR_AVX2 double sum_block(const float* weights) {
    std::array<double, 8> lanes{};
    for (std::size_t first = 0; first < block_tokens; first += lanes.size()) {
        for (std::size_t lane = 0; lane < lanes.size(); ++lane) lanes[lane] += weights[first + lane];
    }
    return std::accumulate(lanes.begin(), lanes.end(), 0.0);
}

}  // namespace

void RowProbabilities::assign(std::span<const float> logits, float best, float scale) {
    weights_.resize(round_up<std::size_t>(logits.size(), block_tokens));
    weigh(logits, best, scale, weights_.data());
}

double RowProbabilities::add_up() {
    block_sums_.clear();
    for (std::size_t first = 0; first < weights_.size(); first += block_tokens) {
        block_sums_.push_back(sum_block(&weights_[first]));
    }
    return std::accumulate(block_sums_.begin(), block_sums_.end(), 0.0);
}

std::optional<Token> RowProbabilities::token_at(double target) const {
    int block = 0;
    for (; block + 1 < std::ssize(block_sums_) && block_sums_[block] <= target; ++block) target -= block_sums_[block];
    for (Token token = block * block_tokens; token < std::ssize(weights_); ++token) {
        target -= weights_[token];
        if (target < 0) return token;
    }
    return std::nullopt;
}

std::vector<Weighted> RowProbabilities::at_least(float lightest) const {
    std::vector<Weighted> tokens;
    for (int block = 0; block < std::ssize(block_sums_); ++block) {
        if (block_sums_[block] < lightest) continue;
        for (Token token = block * block_tokens; token < (block + 1) * block_tokens; ++token) {
            if (weights_[token] >= lightest) tokens.push_back({token, weights_[token]});
        }
    }
    return tokens;
}

namespace {

constexpr auto heavier = [](const Weighted& a, const Weighted& b) {
    return a.weight > b.weight || (a.weight == b.weight && a.token < b.token);
};

}  // namespace

double mass(std::span<const Weighted> tokens) {
    return std::accumulate(tokens.begin(), tokens.end(), 0.0, [](double sum, Weighted w) { return sum + w.weight; });
}

// Bisection takes linear time, where sorting would not.
void keep_nucleus(std::vector<Weighted>& tokens, double wanted) {
    std::vector<Weighted> ranked = tokens;
    std::span<Weighted> undecided = ranked;
    while (undecided.size() > 1) {
        const auto upper = undecided.first(undecided.size() / 2);
        std::ranges::nth_element(undecided, undecided.begin() + std::ssize(upper), heavier);
        if (const double upper_mass = mass(upper); upper_mass >= wanted) {
            undecided = upper;
        } else {
            wanted -= upper_mass;
            undecided = undecided.subspan(upper.size());
        }
    }
    std::erase_if(tokens, [&](const Weighted& token) { return heavier(undecided.front(), token); });
}

}  // namespace qwenrt
