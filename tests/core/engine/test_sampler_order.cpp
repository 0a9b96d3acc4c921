// The DRY penalty and other orders of the sampling steps, against their definitions written out plainly.
#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "core/backend/candidates.h"
#include "core/engine/sampler.h"
#include "support/catch.h"

namespace qwenrt {
namespace {

const std::vector<std::string> spellings{"a", "b", "cd", "e", "x:y", "f"};

DryPenalty spelled_dry(const DryOptions& options) {
    return {options, [](Token token) { return std::string_view(spellings[token]); }};
}

// Tries every earlier place where `token` came, as the penalty's first implementation does.
double dry_by_search(std::vector<Token> tokens, Token token, const DryOptions& dry) {
    const auto breakers = dry.breakers.value_or(std::vector<std::string>{"\n", ":", "\"", "*"});
    tokens.erase(tokens.begin(), tokens.end() - std::min<std::ptrdiff_t>(std::ssize(tokens), dry.last_tokens));
    const auto ends_breaker = [&](int place) {
        std::string text;
        for (int at = 0; at < place; ++at) text += spellings[tokens[at]];
        for (const char letter : spellings[tokens[place]]) {
            text += letter;
            if (std::ranges::any_of(breakers, [&](const auto& one) { return text.ends_with(one); })) return true;
        }
        return false;
    };
    const int size = static_cast<int>(tokens.size());
    int longest = 0;
    for (int place = 0; place < size; ++place) {
        int length = 0;
        while (tokens[place] == token && length < place && tokens[place - 1 - length] == tokens[size - 1 - length] &&
               !ends_breaker(size - 1 - length))
            ++length;
        longest = std::max(longest, length);
    }
    const bool is_spared =
        std::ranges::any_of(breakers, [&](const auto& one) { return spellings[token].find(one) != one.npos; });
    if (is_spared || longest < dry.allowed_length) return 0;
    return dry.multiplier * std::pow(double{dry.base}, longest - dry.allowed_length);
}

TEST_CASE("DRY takes from each token what its longest repetition costs, in drafted rows too") {
    std::mt19937 random(1);
    int penalized = 0;
    for (int trial = 0; trial < 200; ++trial) {
        DryOptions dry{0.5F, 1.75F, 1 + trial % 3, trial % 4 == 0 ? 9 : no_token_limit};
        if (trial % 5 == 0) dry.breakers = std::vector<std::string>{"bc", "dea"};  // across tokens
        std::vector<Token> all(30);
        for (int at = 0; at < 30; ++at)
            all[at] = at >= 4 && random() % 5 > 0 ? all[at - 4] : static_cast<Token>(random() % spellings.size());
        Sampler sampler({1.0F, 0, 1.0F, 0.0F, 1.0F, 1}, 6, {{1, 3.0F}}, 0, spelled_dry(dry));
        for (int size = 20; size < 27; size += 3) {
            const auto sequence = std::span(all).first(size);
            sampler.observe(sequence, std::vector<Token>{all[size], 5, 5});  // right at first
            sampler.observe(sequence, std::span(all).subspan(size, 3));
            for (int row = 0; row <= 3; ++row) {
                std::vector<float> logits(6);
                REQUIRE(std::ranges::is_sorted(sampler.query(row).bias, {}, &TokenBias::token));
                adjust_logits(logits, sampler.query(row));
                for (Token token = 0; token < 6; ++token) {
                    const double penalty = dry_by_search({all.begin(), all.begin() + size + row}, token, dry);
                    penalized += penalty > 0 ? 1 : 0;
                    REQUIRE(std::abs(logits[token] - ((token == 1 ? 3 : 0) - penalty)) <= 1e-6 * (3 + penalty));
                }
            }
        }
    }
    CHECK(penalized > 500);
}

TEST_CASE("DRY stays finite on an endless repetition, and refuses settings out of range") {
    const std::map<Token, float> penalties = spelled_dry({1}).after(std::vector<Token>(100'000, 0), {});
    CHECK(penalties == std::map<Token, float>{{0, 1e30F}});
    CHECK_THROWS_WITH(spelled_dry({-1}), ContainsSubstring("dry.multiplier is -1"));
    CHECK_THROWS_WITH(spelled_dry({.base = 0.5F}), ContainsSubstring("dry.base is 0.5"));
    CHECK_THROWS_WITH(spelled_dry({.allowed_length = 0}), ContainsSubstring("dry.allowed_length is 0"));
    CHECK_THROWS_WITH(spelled_dry({.breakers = std::vector<std::string>{""}}), ContainsSubstring("breaker is 0"));
}

std::vector<double> softmax_of(std::vector<double> logits) {
    double total = 0;
    for (double& logit : logits) total += logit = std::exp(logit);
    for (double& logit : logits) logit /= total;
    return logits;
}

// Each step sets the logits that it drops to minus infinity.
std::vector<double> probabilities_in_order(std::vector<double> logits, const std::vector<SamplerStep>& order,
                                           const Sampling& sampling, const DryOptions& dry_options,
                                           const std::vector<Token>& prompt) {
    using enum SamplerStep;
    for (const SamplerStep step : order) {
        const std::vector<double> before = softmax_of(logits);
        for (Token token = 0; token < 6; ++token) {
            double& logit = logits[token];
            double share_above = 0;
            int count_above = 0;
            for (const double other : before) {
                share_above += other > before[token] ? other : 0;
                count_above += other > before[token] ? 1 : 0;
            }
            if (step == penalties && std::ranges::count(prompt, token) > 0)
                logit *= logit > 0 ? 1 / *sampling.repeat_penalty : *sampling.repeat_penalty;
            if (step == dry) logit -= dry_by_search(prompt, token, dry_options);
            if (step == temperature) logit /= *sampling.temperature;
            if ((step == top_k && count_above >= *sampling.top_k) ||
                (step == top_p && share_above >= *sampling.top_p) ||
                (step == min_p && before[token] < *sampling.min_p * std::ranges::max(before)))
                logit = ban;
        }
    }
    return softmax_of(logits);
}

TEST_CASE("draws follow the samplers in any order") {
    constexpr int draws = 400;
    const std::vector<float> logits{2.6F, 1.9F, 1.5F, 0.7F, 0.1F, -0.4F};
    const std::vector<Token> prompt{1, 3, 0, 1, 3};
    const Sampling sampling{0.5F, 4, 0.85F, 0.2F, 1.6F, 1};
    const DryOptions dry_options{.multiplier = 1.3F};
    using enum SamplerStep;
    std::vector all{top_k, top_p, min_p, temperature, dry, penalties};
    std::mt19937 random(2);
    for (int trial = 0; trial < 60; ++trial, std::ranges::shuffle(all, random)) {
        const std::vector order(all.begin(), all.end() - trial % 4);
        std::vector<int> counts(6);
        for (int choice = 0; choice < draws; ++choice) {
            Sampler sampler(sampling, 6, {}, choice, spelled_dry(dry_options), order);
            sampler.observe(std::span(prompt).first(3), std::span(prompt).last(2));
            ++counts.at(sampler.pick(sampler.query(2), answer_query(sampler.query(2), logits), 2).value());
        }
        const auto expected =
            probabilities_in_order({logits.begin(), logits.end()}, order, sampling, dry_options, prompt);
        for (Token token = 0; token < 6; ++token) {
            CAPTURE(trial, token);
            const double mean = draws * expected[token];
            REQUIRE(std::abs(counts[token] - mean) <= 4.5 * std::sqrt(mean * (1 - expected[token])));
        }
    }
    CHECK_THROWS_WITH(Sampler(sampling, 6, {}, 0, {}, std::vector{top_k, top_k}), ContainsSubstring("twice"));
}

}  // namespace
}  // namespace qwenrt
