#include "cpu/routing.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "cpu/linear_runner.h"

namespace qwenrt::cpu {

Routing::Routing(const DeviceShape& shape) : used_(shape.experts.used), tallies_(shape.experts.count) {
    choices_.reserve(std::size_t{1} * shape.max_rows * shape.experts.used);
    groups_.reserve(shape.experts.count + choices_.capacity() / task_tokens);
}

std::uint64_t Routing::bytes(const DeviceShape& shape) { return sizeof(Choice) * shape.max_rows * shape.experts.used; }

void Routing::choose(int row, std::span<float> scores, bool normalizes) {
    const float best = std::ranges::max(scores);
    float total = 0;
    for (float& score : scores) {
        score = std::exp(score - best);
        total += score;
    }
    const std::span chosen = std::span(choices_).subspan(row * used_, used_);
    float kept = 0;
    for (Choice& choice : chosen) {
        const auto likeliest = std::ranges::max_element(scores);  // the first, of equals
        choice.expert = static_cast<int>(likeliest - scores.begin());
        // Even where `kept` cancels it, the total carries any expert's NaN into the row.
        choice.weight = std::exchange(*likeliest, -1.0F) / total;
        kept += choice.weight;
    }
    if (!normalizes) return;
    for (Choice& choice : chosen) choice.weight /= kept;
}

void Routing::sort() {
    std::ranges::fill(tallies_, Tally{});
    for (const Choice& choice : choices_) ++tallies_[choice.expert].rows;
    groups_.clear();
    int slots = 0;
    for (int expert = 0; expert < std::ssize(tallies_); ++expert) {
        Tally& tally = tallies_[expert];
        tally.open_group = static_cast<int>(groups_.size());
        for (int first = 0; first < tally.rows; first += task_tokens) groups_.push_back({expert, slots + first, 0});
        slots += tally.rows;
    }
    for (Choice& choice : choices_) {
        int& open_group = tallies_[choice.expert].open_group;
        if (groups_[open_group].slots == task_tokens) ++open_group;
        choice.group = open_group;
        choice.place = groups_[open_group].slots++;
    }
}

}  // namespace qwenrt::cpu
