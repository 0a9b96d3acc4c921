#include "core/engine/draft_odds.h"

#include <algorithm>
#include <utility>

namespace qwenrt {
namespace {

// What is assumed weighs as much as this many tokens.
constexpr double assumed_tokens = 4;
constexpr double odds_memory = 1 - 1.0 / 48;

// Trials take at most this share of the time. Right tokens earn more, so that a bad spell does not end good drafts.
constexpr double allowance_per_token = 0.003;
constexpr double allowance_per_right_token = 0.05;

}  // namespace

double DraftOdds::Grade::chance() const {
    return (right + assumed_chance * assumed_tokens) / (tokens + assumed_tokens);
}

double DraftOdds::chance() const {
    double tokens = 0;
    double right = 0;
    for (const Grade& grade : grades_) {
        const double of_grade = grade.tokens + grade.assumed_share * assumed_tokens;
        tokens += of_grade;
        right += of_grade * grade.chance();
    }
    return right / tokens;
}

double DraftOdds::expect(int position, Token token, double probability) {
    std::erase_if(expected_, [&](const Expected& earlier) { return earlier.position >= position; });
    const auto grade = std::ranges::lower_bound(grades_.begin(), grades_.end() - 1, probability, {},  //
                                                &Grade::most_probability);
    expected_.push_back({position, token, static_cast<int>(grade - grades_.begin())});
    return grade->chance();
}

void DraftOdds::observe(std::span<const Token> sequence) {
    const int size = static_cast<int>(sequence.size());
    if (const int before = std::exchange(observed_, size); before > 0)
        allowance_ += allowance_per_token * (size - before);
    for (const auto& [position, token, grade] : expected_) {
        if (position >= size) break;
        judge(grade, sequence[position] == token);
        if (sequence[position] != token) break;  // the later ones followed a wrong one
    }
    expected_.clear();
}

void DraftOdds::judge(int grade, bool is_right) {
    for (Grade& each : grades_) {
        each.tokens *= odds_memory;
        each.right *= odds_memory;
    }
    ++grades_[grade].tokens;
    if (!is_right) return;
    ++grades_[grade].right;
    allowance_ += allowance_per_right_token;
}

bool DraftOdds::afford_trial(double time) {
    if (time > allowance_) return false;
    allowance_ -= time;
    return true;
}

}  // namespace qwenrt
