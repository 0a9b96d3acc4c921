#include "core/engine/ngram_drafter.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace qwenrt {
namespace {

// These bound the work for one token, whatever the text.
constexpr int most_places = 256;
constexpr int longest_match = 32;

constexpr double learning_rate = 1.0 / 16;

auto& rate_after(int matched, auto& rates) { return rates[std::min<std::size_t>(matched, rates.size()) - 1]; }

}  // namespace

void NgramDrafter::observe(std::span<const Token> sequence) {
    if (earlier_place_.empty()) {
        for (const Token token : sequence.first(sequence.size() - 1)) add_place(token);
    }
    for (const Token token : sequence.subspan(earlier_place_.size())) {
        add_place(token);
        if (matched_ > 0) {
            const bool hit = token == sequence[source_++];
            double& rate = rate_after(matched_, hit_rates_);
            rate = std::lerp(rate, hit ? 1 : 0, learning_rate);
            matched_ = hit ? matched_ + 1 : 0;
        }
        if (matched_ == 0) find_match(sequence.first(earlier_place_.size()));
    }
}

void NgramDrafter::add_place(Token token) {
    int& last = last_place_.try_emplace(token, -1).first->second;
    earlier_place_.push_back(std::exchange(last, static_cast<int>(earlier_place_.size())));
}

// Of equal matches, the latest wins.
void NgramDrafter::find_match(std::span<const Token> sequence) {
    const int end = static_cast<int>(sequence.size()) - 1;
    int place = earlier_place_[end];
    for (int tried = 0; place >= 0 && tried < most_places; ++tried, place = earlier_place_[place]) {
        int length = 1;
        while (length <= place && length < longest_match && sequence[place - length] == sequence[end - length])
            ++length;
        if (length <= matched_) continue;
        matched_ = length;
        source_ = place + 1;
    }
}

double NgramDrafter::chance(int index) const { return matched_ > 0 ? rate_after(matched_ + index, hit_rates_) : 0; }

// A text that repeats itself runs on into its own draft.
Token NgramDrafter::next(std::span<const Token> sequence, std::span<const Token> draft) const {
    const std::size_t place = source_ + draft.size();
    return place < sequence.size() ? sequence[place] : draft[place - sequence.size()];
}

}  // namespace qwenrt
