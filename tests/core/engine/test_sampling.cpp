#include <algorithm>
#include <cmath>
#include <fstream>
#include <iterator>
#include <limits>
#include <random>
#include <set>
#include <sstream>

#include "core/backend/candidates.h"
#include "core/engine/sampler.h"
#include "support/catch.h"
#include "support/tiny_models.h"

namespace qwenrt {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
const Sampling plain{1.0F, 0, 1.0F, 0.0F, 1.0F, 1};

std::vector<std::pair<float, Token>> ranked_by_sorting(const std::vector<float>& logits, const RowQuery& query) {
    std::vector<std::pair<float, Token>> ranked;
    for (Token token = 0; token < query.real_tokens; ++token) {
        const auto entry = std::ranges::find(query.bias, token, &TokenBias::token);
        const float bias = entry == query.bias.end() ? 0 : entry->bias;
        if (bias == ban || (!query.allowed.empty() && !has_token(query.allowed, token))) continue;
        const float factor = std::ranges::count(query.penalized, token) > 0 ? query.repeat_penalty : 1;
        ranked.emplace_back(-((logits[token] < 0 ? logits[token] * factor : logits[token] / factor) + bias), token);
    }
    std::ranges::sort(ranked);
    ranked.resize(std::min<std::size_t>(ranked.size(), query.top_k));
    return ranked;
}

// Samples as the engine does.
std::optional<Token> sample(Sampler& sampler, std::span<const Token> sequence, std::span<const float> logits) {
    sampler.observe(sequence);
    return sampler.pick(sampler.query(), answer_query(sampler.query(), logits));
}

TEST_CASE("candidates are the head of the sorted row") {
    std::mt19937 random(1);
    for (int trial = 0; trial < 150; ++trial) {
        const int rows = 8 + static_cast<int>(random() % 700);
        std::vector<float> logits(rows);
        // Few distinct values, so that ties are common.
        for (float& logit : logits) logit = static_cast<float>(random() % 64) - 40;
        if (trial % 5 == 0) std::ranges::sort(logits);
        std::vector<Token> penalized;
        std::vector<TokenBias> bias;
        std::vector<std::uint32_t> allowed(trial % 3 == 0 ? mask_words(rows) : 0);
        for (std::uint32_t& word : allowed) word = random() % 2 == 0 ? 0 : random();
        for (Token token = 0; token < rows; ++token) {
            if (random() % 9 == 0) penalized.push_back(token);
            if (random() % 31 == 0)
                bias.push_back({token, random() % 2 == 0 ? ban : static_cast<float>(random() % 64) - 32});
        }
        const RowQuery query{std::array{1, 2, 20, 128, rows}[random() % 5],
                             rows - trial % 7,
                             trial % 2 == 0 ? 2.0F : 0.5F,
                             penalized,
                             bias,
                             allowed};
        std::vector<std::pair<float, Token>> actual;
        for (const auto& [token, logit] : select_candidates(logits, query).best) actual.emplace_back(-logit, token);
        REQUIRE(actual == ranked_by_sorting(logits, query));
    }
}

TEST_CASE("no token comes from a row with a non-finite logit anywhere") {
    const float poison = GENERATE(values({infinity, -infinity, not_a_number}));
    Sampling sampling = plain;
    sampling.top_k = GENERATE(0, 1, 150);
    CAPTURE(poison);
    for (const int place : {0, 63, 130, 191, 195, 199}) {
        std::vector<float> logits(200);
        logits[1] = 5;
        logits[place] = poison;
        Sampler sampler(sampling, 196, {});
        CHECK_FALSE(sample(sampler, {}, logits).has_value());
    }
}

TEST_CASE("draws follow transformers' probabilities", "[slow]") {
    constexpr int draws = 10000;
    const test::ExpectedLogits model = test::expected_logits("data/tiny-qwen2");
    const auto logits = model.row(static_cast<int>(model.tokens.size()) - 1);
    std::ifstream cases("data/sampling.txt");
    int checked = 0;
    for (std::string line; std::getline(cases, line); ++checked) {
        INFO("line " << checked + 1);
        Sampling sampling = plain;
        std::istringstream fields(line);
        fields >> *sampling.temperature >> *sampling.top_k >> *sampling.top_p >> *sampling.min_p >>
            *sampling.repeat_penalty;
        const std::vector<double> probabilities(std::istream_iterator<double>(fields), {});
        std::vector<int> counts(probabilities.size());
        for (int seed = 0; seed < draws; ++seed) {
            sampling.seed = seed;
            Sampler sampler(sampling, static_cast<int>(counts.size()), {});
            ++counts.at(sample(sampler, model.tokens, logits).value());
        }
        for (std::size_t token = 0; token < counts.size(); ++token) {
            INFO("token " << token);
            const double mean = draws * probabilities[token];
            REQUIRE(std::abs(counts[token] - mean) <= (mean == 0 ? 0 : 4.5 * std::sqrt(mean) + 2));
        }
    }
    CHECK(checked == 8);
}

TEST_CASE("a draw depends on the seed and the position, and not on earlier draws") {
    const std::vector<float> logits(1000);
    Sampler running(plain, 1000, {});
    std::set<Token> seen;
    for (std::vector<Token> sequence; sequence.size() < 50; sequence.push_back(0)) {
        Sampler fresh(plain, 1000, {});
        const Token token = sample(running, sequence, logits).value();
        CHECK(token == sample(fresh, sequence, logits).value());
        seen.insert(token);
    }
    CHECK(seen.size() > 40);
}

TEST_CASE("a drafted row is sampled as it would be without the draft") {
    const std::vector<float> logits{4, 3.9F, 3.8F, 3.7F, 3.6F, 3.5F};
    Sampling sampling = plain;
    sampling.repeat_penalty = GENERATE(1.0F, 3.0F);
    sampling.frequency_penalty = GENERATE(0.0F, 2.0F);
    sampling.top_k = GENERATE(0, 1, 3);
    const std::vector<Token> all{5, 0, 1, 0, 2};
    Sampler drafting(sampling, 6, {});
    drafting.observe(std::span(all).first(1), std::vector<Token>{3, 4});  // a draft that proves wrong
    drafting.observe(std::span(all).first(1), std::span(all).subspan(1));
    for (int row = 0; row < 5; ++row) {
        Sampler alone(sampling, 6, {});
        alone.observe(std::span(all).first(1));
        CHECK(drafting.pick(drafting.query(row), answer_query(drafting.query(row), logits), row) ==
              sample(alone, std::span(all).first(1 + row), logits));
    }
}

TEST_CASE("presence and frequency count the reply, and not the prompt") {
    Sampling sampling = plain;
    sampling.presence_penalty = 1.5F;
    sampling.frequency_penalty = 0.25F;
    Sampler sampler(sampling, 6, {{2, 10.0F}, {4, -3.0F}});
    sampler.observe(std::vector<Token>{0, 0, 1});
    sampler.observe(std::vector<Token>{0, 0, 1, 1, 2, 3, 3, 3});
    std::vector<float> logits(6);
    adjust_logits(logits, sampler.query());
    CHECK(logits == std::vector{0.0F, -1.75F, 8.25F, -2.25F, -3.0F, 0.0F});

    CHECK_THROWS_WITH(Sampler(plain, 6, {{6, 1.0F}}), ContainsSubstring("token 6"));
    CHECK_THROWS_WITH(Sampler(plain, 6, {{1, not_a_number}}), ContainsSubstring("is nan"));
    CHECK_THROWS_WITH(resolve_sampling({.presence_penalty = 3.0F}, plain), ContainsSubstring("presence_penalty is 3"));
}

TEST_CASE("extreme settings still pick the best allowed token") {
    const std::vector<float> logits{1, 30, 8, 9, -3, 40};
    const std::map<Token, float> banned{{1, ban}};
    Sampling sampling = GENERATE(Sampling{.temperature = 0.0F}, Sampling{.temperature = 1e-45F},
                                 Sampling{.top_p = 0.0F}, Sampling{.min_p = 1.0F}, Sampling{.repeat_penalty = 2e-38F});
    sampling.top_k = GENERATE(0, 3, 1000);
    for (int seed = 0; seed < 20; ++seed) {
        sampling.seed = seed;
        Sampler sampler(resolve_sampling(sampling, plain), 5, banned);
        CHECK(sample(sampler, std::vector<Token>{3, 5, 3}, logits).value() == 3);
    }
}

TEST_CASE("sampling options fall back to the model's, and bad ones are named") {
    const Sampling resolved = resolve_sampling({.top_k = 7}, {0.6F, 20, 0.95F, 0.0F, 1.05F});
    CHECK(*resolved.top_k == 7);
    CHECK(*resolved.temperature == 0.6F);
    CHECK(*resolve_sampling({}, plain).seed != *resolve_sampling({}, plain).seed);

    CHECK_THROWS_WITH(resolve_sampling({.temperature = -1.0F}, plain), ContainsSubstring("temperature is -1"));
    CHECK_THROWS_WITH(resolve_sampling({.temperature = not_a_number}, plain), ContainsSubstring("temperature is nan"));
    CHECK_THROWS_WITH(resolve_sampling({.temperature = infinity}, plain), ContainsSubstring("temperature is inf"));
    CHECK_THROWS_WITH(resolve_sampling({.top_k = -2}, plain), ContainsSubstring("top_k is -2"));
    CHECK_THROWS_WITH(resolve_sampling({.top_p = 1.5F}, plain), ContainsSubstring("top_p is 1.5"));
    CHECK_THROWS_WITH(resolve_sampling({.min_p = 2.0F}, plain), ContainsSubstring("min_p is 2"));
    CHECK_THROWS_WITH(resolve_sampling({.repeat_penalty = 0.0F}, plain), ContainsSubstring("repeat_penalty is 0"));
}

}  // namespace
}  // namespace qwenrt
