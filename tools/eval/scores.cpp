#include "eval/scores.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace qwenrt::tools {
namespace {

// The baseline's logits are held for this many positions at once: 78 MB with Qwen's vocabulary.
constexpr int slice_positions = 128;

class Distribution {
public:
    explicit Distribution(std::span<const float> logits)
        : logits_(logits), top_(std::ranges::max_element(logits) - logits.begin()) {
        const double largest = logits[top_];
        double sum = 0;
        for (const float logit : logits) sum += std::exp(logit - largest);
        log_sum_ = largest + std::log(sum);
    }

    [[nodiscard]] double log_probability(std::size_t token) const { return logits_[token] - log_sum_; }
    [[nodiscard]] std::size_t top() const { return top_; }

    // KL(this || other)
    [[nodiscard]] double divergence(const Distribution& other) const {
        double sum = 0;
        for (std::size_t token = 0; token < logits_.size(); ++token) {
            sum += std::exp(log_probability(token)) * (log_probability(token) - other.log_probability(token));
        }
        return sum;
    }

private:
    std::span<const float> logits_;
    std::size_t top_;
    double log_sum_ = 0;
};

void compare(const Distribution& model, const Distribution& baseline, Token next, Scores& scores) {
    const double divergence = baseline.divergence(model);
    scores.loss -= model.log_probability(next);
    scores.baseline_loss -= baseline.log_probability(next);
    scores.divergence += divergence;
    scores.largest_divergence = std::max(scores.largest_divergence, divergence);
    scores.same_top += model.top() == baseline.top() ? 1 : 0;
}

// Each slice finds the ones before it in the engines' caches.
void compare_window(Engine& engine, Engine& baseline, std::span<const Token> window, int skipped, Scores& scores) {
    // Models of one family may pad their vocabulary to different sizes.
    const std::size_t rows = std::min(engine.model().info().vocabulary_rows, baseline.model().info().vocabulary_rows);
    const int positions = static_cast<int>(window.size()) - 1;
    std::vector<float> held(std::min(slice_positions, positions) * rows);
    for (int first = skipped; first < positions; first += slice_positions) {
        const std::span<const Token> tokens = window.first(std::min(first + slice_positions, positions));
        const auto held_row = [&](int position) { return std::span(held).subspan((position - first) * rows, rows); };
        baseline.score(tokens, first, [&](int position, std::span<const float> logits) {
            std::ranges::copy(logits.first(rows), held_row(position).begin());
        });
        engine.score(tokens, first, [&](int position, std::span<const float> logits) {
            compare(Distribution(logits.first(rows)), Distribution(held_row(position)), window[position + 1], scores);
        });
    }
}

}  // namespace

void score_window(Engine& engine, Engine* baseline, std::span<const Token> window, int skipped, Scores& scores) {
    // A cached prefix would shorten the first step, and its length decides a GPU's kernels.
    if (skipped > 0) engine.clear_cache();
    if (baseline != nullptr) {
        compare_window(engine, *baseline, window, skipped, scores);
    } else {
        engine.score(window.first(window.size() - 1), skipped, [&](int position, std::span<const float> logits) {
            scores.loss -= Distribution(logits).log_probability(window[position + 1]);
        });
    }
    scores.positions += std::ssize(window) - 1 - skipped;
}

}  // namespace qwenrt::tools
