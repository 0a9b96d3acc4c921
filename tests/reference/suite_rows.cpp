// The operations that move or select: embed, keep_output_rows and candidates.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "reference/harness.h"
#include "reference/random_data.h"

namespace qwenrt::reference {
namespace {

struct CandidateCase {
    std::string name;
    std::vector<float> logits;
    int count = 0;
    int padding = 0;
    float penalty = 1;
    std::vector<Token> penalized = {};
    std::vector<TokenBias> bias = {};
    std::vector<std::uint32_t> allowed = {};

    [[nodiscard]] RowQuery query() const {
        return {count, static_cast<int>(logits.size()) - padding, penalty, penalized, bias, allowed};
    }
};

std::vector<CandidateCase> candidate_cases(Random& random, int vocabulary) {
    const auto logits = [&](float mean = 0) { return random_floats(random, vocabulary, 4, mean); };
    const auto changed = [&](auto change) {
        std::vector<float> row = logits();
        for (int token = 0; token < vocabulary; ++token) row[token] = change(token, row[token]);
        return row;
    };
    const auto with = [&](int token, float value) {
        return changed([&](int other, float logit) { return other == token ? value : logit; });
    };
    std::vector<Token> every_third;
    for (Token token = 0; token < std::min(vocabulary - 9, 180); token += 3) every_third.push_back(token);
    std::vector<TokenBias> bans;
    for (const Token token : every_third) bans.push_back({token, ban});
    std::ranges::shuffle(every_third, random);
    std::vector<TokenBias> biases;
    for (Token token = 1; token < vocabulary; token += 1 + static_cast<int>(random() % (vocabulary / 1000 + 3)))
        biases.push_back({token, random() % 5 == 0 ? ban : random_floats(random, 1, 8)[0]});
    std::vector<std::uint32_t> coin_flips(mask_words(vocabulary));
    std::ranges::generate(coin_flips, [&] { return static_cast<std::uint32_t>(random()); });
    std::vector<std::uint32_t> three(coin_flips.size());
    for (const Token token : {2, vocabulary / 2, vocabulary - 1}) three[token / 32] |= 1U << token % 32;
    const auto early_lead = [](int token, float logit) { return token < 180 ? logit + 12 : logit; };
    const auto rising = [](int token, float) { return static_cast<float>(token) / 64; };
    constexpr float infinity = std::numeric_limits<float>::infinity();
    return {
        {"greedy", with(vocabulary - 1, 50), 1},
        {"all adjustments", changed(early_lead), max_candidates, 9, 1.3F, every_third, biases, coin_flips},
        {"most candidates", logits(), max_candidates},
        {"ties", changed([](int, float logit) { return std::round(logit / 4); }), 40},
        {"zeros of both signs", changed([](int, float logit) { return logit * 0; }), 20},
        {"the best side by side, then padding", changed(rising), max_candidates, 9},
        {"penalties", changed(early_lead), 40, 0, 1.3F, every_third},
        {"penalties on negative logits", changed([&](int t, float l) { return early_lead(t, l) - 40; }), 40, 0, 1.1F,
         every_third},
        {"a penalty below 1", logits(), 20, 0, 0.25F, every_third},
        {"bans", changed(early_lead), max_candidates, 9, 1.1F, {0, 1, 2}, bans},
        {"biases", logits(), 40, 0, 1, {}, biases},
        {"fewer allowed than asked for", logits(), 20, 0, 1, {}, {}, three},
        {"NaN where nothing is allowed", with(vocabulary / 4, std::nanf("")), 20, 0, 1, {}, {}, three},
        {"NaN", with(vocabulary / 2, std::nanf("")), 20},
        {"negative infinity", with(0, -infinity), 20},
        {"infinity in the padding", with(vocabulary - 1, infinity), 20, 9},
    };
}

void expect_candidates(const DeviceUnderTest& device, const CandidateCase& test, const Candidates& actual) {
    const Candidates expected = candidates(test.logits, test.query());
    const std::string name = fmt::format("candidates among {}, {}", test.logits.size(), test.name);
    if (actual.finite != expected.finite) mismatch(device, name, fmt::format("finite is {}", actual.finite));
    if (!expected.finite) return;
    if (actual.best.size() != expected.best.size()) {
        mismatch(device, name, fmt::format("{} candidates, not {}", actual.best.size(), expected.best.size()));
    }
    for (std::size_t rank = 0; rank < expected.best.size(); ++rank) {
        const Candidate is = actual.best[rank];
        const Candidate wanted = expected.best[rank];
        if (is.token == wanted.token && is.logit == wanted.logit) continue;
        mismatch(device, name,
                 fmt::format("rank {} is token {} at {}, not {} at {}", rank, is.token, is.logit, wanted.token,
                             wanted.logit));
    }
}

void check_candidates_among(const DeviceUnderTest& device, int vocabulary, std::size_t most_cases) {
    Random random(vocabulary);
    std::vector<CandidateCase> cases = candidate_cases(random, vocabulary);
    cases.resize(std::min(cases.size(), most_cases));
    const int outputs = static_cast<int>(cases.size());

    DeviceShape shape = smallest_shape(outputs + 1);
    shape.vocabulary_rows = vocabulary;
    Rig rig(device, shape);
    Batch batch = plain_batch(outputs, 1);
    std::vector<float> logits;
    for (int output = 0; output < outputs; ++output) {
        batch.outputs.push_back({output + 1, cases[output].query()});
        logits.insert(logits.end(), cases[output].logits.begin(), cases[output].logits.end());
    }
    // Rows that ask come alone and in runs, and must get their values untouched.
    for (int output = 0; output < outputs; ++output) {
        batch.outputs[output].query.logits = output < 9 && output % 3 != 2;
        batch.outputs[output].query.hidden = output % 4 != 0;
    }
    const std::vector<float> residual = random_floats(random, batch.tokens.size() * shape.width);
    rig.executor->begin_step(batch);
    rig.executor->write(Buffer::residual, residual);
    run_ops(*rig.executor, {KeepOutputRowsOp{}});
    rig.executor->write(Buffer::logits, logits);
    run_ops(*rig.executor, {});
    const std::span<const RowResult> results = rig.executor->results();
    for (int output = 0; output < outputs; ++output) {
        const auto& [row, query] = batch.outputs[output];
        expect_candidates(device, cases[output], results[output].candidates);
        expect_same_bits(device, "a row's logits", results[output].logits,
                         std::span(cases[output].logits).first(query.logits ? vocabulary : 0));
        expect_same_bits(device, "a row's hidden state", results[output].hidden,
                         std::span(residual).subspan(row * shape.width, query.hidden ? shape.width : 0));
    }
}

}  // namespace

void check_embed(const DeviceUnderTest& device, TensorType type) {
    Random random(1);
    DeviceShape shape = smallest_shape(device.budget == Budget::small ? 20 : 90);
    shape.width = 3 * std::max(traits(type).block, 32);
    shape.vocabulary_rows = 83;
    const LinearSource table{.parts = {extreme_matrix(random, {type, shape.vocabulary_rows, shape.width})},
                             .norm = random_floats(random, shape.width),
                             .norm_epsilon = 1e-6F};
    Rig rig(device, shape);
    const Linear& weights = rig.load(table);
    for (Batch batch : {plain_batch(1, 0), plain_batch(2, shape.max_rows - 2)}) {
        for (int row = 0; row < batch.rows(); ++row) batch.tokens[row] = (82 + row * 29) % shape.vocabulary_rows;
        rig.executor->begin_step(batch);
        run_ops(*rig.executor, {EmbedOp{&weights}});
        expect_close(device, fmt::format("embed {}", traits(type).name), rig.executor->read(Buffer::residual),
                     embed(table.parts[0], device.embedding_rounding(type), batch.tokens), 0, batch.rows());
    }
}

void check_keep_output_rows(const DeviceUnderTest& device) {
    Random random(2);
    DeviceShape shape = smallest_shape(40);
    shape.width = 288;
    shape.heads = 3;
    Rig rig(device, shape);
    // Each row lands on one that is itself still to be moved.
    std::vector<int> all_but_first(shape.max_rows - 1);
    std::ranges::generate(all_but_first, [row = 0]() mutable { return ++row; });
    for (const std::vector<int>& rows : {{39}, {0, 1, 2}, {0, 2, 3, 17, 39}, all_but_first, {}}) {
        Batch batch = plain_batch(3, shape.max_rows - 3);
        for (const int row : rows) batch.outputs.push_back({.row = row});
        const auto residual = random_floats(random, batch.tokens.size() * shape.width);
        const auto heads = random_floats(random, batch.tokens.size() * shape.query_width());
        rig.executor->begin_step(batch);
        rig.executor->write(Buffer::residual, residual);
        rig.executor->write(Buffer::heads, heads);
        run_ops(*rig.executor, {KeepOutputRowsOp{}});
        const std::string name = fmt::format("keeping {} rows", rows.size());
        expect_same_bits(device, name, rig.executor->read(Buffer::residual), keep_output_rows(batch, residual));
        expect_same_bits(device, name, rig.executor->read(Buffer::heads), keep_output_rows(batch, heads));
    }
}

void check_candidates(const DeviceUnderTest& device) {
    constexpr std::size_t all_cases = 100;
    check_candidates_among(device, 45, all_cases);
    check_candidates_among(device, 5003, all_cases);
    check_candidates_among(device, 151936, device.budget == Budget::small ? 2 : all_cases);
}

}  // namespace qwenrt::reference
