#include "core/engine/dry_penalty.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "core/engine/sampling_options.h"

namespace qwenrt {
namespace {

constexpr double largest_dry_penalty = 1e30;  // leaves a logit finite

// The Z algorithm: for each later position, how many tokens from there on are the same as the first ones.
std::vector<int> prefix_matches(std::span<const Token> tokens) {
    const int size = static_cast<int>(tokens.size());
    std::vector<int> lengths(size);
    for (int at = 1, known_start = 0, known_end = 0; at < size; ++at) {
        int length = at < known_end ? std::min(lengths[at - known_start], known_end - at) : 0;
        while (at + length < size && tokens[length] == tokens[at + length]) ++length;
        lengths[at] = length;
        if (at + length > known_end) std::tie(known_start, known_end) = std::pair(at, at + length);
    }
    return lengths;
}

}  // namespace

DryPenalty::DryPenalty(DryOptions options, TokenBytes bytes) : options_(std::move(options)), bytes_(std::move(bytes)) {
    if (!options_.breakers) options_.breakers = std::vector<std::string>{"\n", ":", "\"", "*"};
    check_dry(options_);
}

std::map<Token, float> DryPenalty::after(std::span<const Token> sequence, std::span<const Token> draft) const {
    if (!is_on() || sequence.empty()) return {};
    const std::size_t window = options_.last_tokens;
    std::vector<Token> backwards(draft.rbegin(), draft.rend());
    backwards.insert(backwards.end(), sequence.rbegin(),
                     sequence.rbegin() + std::ssize(sequence.last(std::min(window, sequence.size()))));
    backwards.resize(std::min(window, backwards.size()));

    // The last tokens also ended at `at`, and were then followed by the token before it in this order.
    const std::vector<int> repeats = prefix_matches(backwards);
    const int unbroken = tokens_since_breaker(backwards, std::ranges::max(repeats));
    if (unbroken < options_.allowed_length) return {};
    std::map<Token, int> longest;
    for (std::size_t at = 1; at < repeats.size(); ++at) {
        if (repeats[at] < options_.allowed_length) continue;
        int& length = longest[backwards[at - 1]];
        length = std::max(length, std::min(repeats[at], unbroken));
    }

    std::map<Token, float> penalties;
    for (const auto& [token, length] : longest) {
        const double penalty = options_.multiplier * std::pow(double{options_.base}, length - options_.allowed_length);
        if (!holds_breaker(token)) penalties[token] = static_cast<float>(std::min(penalty, largest_dry_penalty));
    }
    return penalties;
}

// Whole tokens after the last breaker, up to `most`. A breaker is found in the text, however that was cut into tokens.
int DryPenalty::tokens_since_breaker(std::span<const Token> backwards, int most) const {
    std::string text;
    for (std::size_t at = std::min(backwards.size(), most + longest_dry_breaker); at-- > 0;)
        text += bytes_(backwards[at]);
    std::size_t room = text.size();  // bytes after the last breaker
    for (const std::string& breaker : *options_.breakers) {
        if (const std::size_t start = text.rfind(breaker); start != std::string::npos)
            room = std::min(room, text.size() - start - breaker.size());
    }
    int count = 0;
    for (; count < most && bytes_(backwards[count]).size() <= room; ++count) room -= bytes_(backwards[count]).size();
    return count;
}

bool DryPenalty::holds_breaker(Token token) const {
    const std::string_view text = bytes_(token);
    return std::ranges::any_of(*options_.breakers,
                               [&](const std::string& breaker) { return text.find(breaker) != std::string::npos; });
}

}  // namespace qwenrt
