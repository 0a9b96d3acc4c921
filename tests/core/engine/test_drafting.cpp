#include <numeric>
#include <random>

#include "core/engine/draft_cost.h"
#include "core/engine/draft_odds.h"
#include "core/engine/draft_yield.h"
#include "core/engine/ngram_drafter.h"
#include "support/catch.h"

namespace qwenrt {
namespace {

using Tokens = std::vector<Token>;

Tokens best_draft(const NgramDrafter& drafter, const Tokens& sequence, int most, double row_cost) {
    Tokens draft;
    for (DraftYield yield; std::ssize(draft) < most; draft.push_back(drafter.next(sequence, draft))) {
        const double chance = drafter.chance(static_cast<int>(draft.size()));
        if (yield.saving(chance) <= row_cost) break;
        yield.add_token(chance, row_cost);
    }
    return draft;
}

Tokens first_draft(const Tokens& prompt, int most, double row_cost) {
    NgramDrafter drafter;
    drafter.observe(prompt);
    return best_draft(drafter, prompt, most, row_cost);
}

// The time that `answer` takes, in plain steps, if each drafted row adds `row_cost` of one.
double simulated_time(Tokens sequence, const Tokens& answer, double row_cost) {
    NgramDrafter drafter;
    double time = 0;
    for (auto next = answer.begin(); next != answer.end();) {
        drafter.observe(sequence);
        const Tokens draft = best_draft(drafter, sequence, std::min<int>(15, answer.end() - next - 1), row_cost);
        time += 1 + row_cost * static_cast<double>(draft.size());
        const auto last = std::ranges::mismatch(draft, std::span(next, answer.end())).in1 - draft.begin() + next;
        sequence.insert(sequence.end(), next, last + 1);
        next = last + 1;
    }
    return time;
}

TEST_CASE("a draft continues the longest match, and of equal ones the latest") {
    CHECK(first_draft({1, 2, 3, 4, 5, 9, 3, 6, 7, 1, 2, 3}, 2, 0.01) == Tokens{4, 5});
    CHECK(first_draft({1, 2, 4, 1, 2, 5, 1, 2}, 1, 0.01) == Tokens{5});
    CHECK(first_draft({1, 2, 1, 2, 1, 2}, 5, 0.01) == Tokens{1, 2, 1, 2, 1});
    CHECK(first_draft({1, 2, 3}, 5, 0.01).empty());
    CHECK(first_draft({1}, 5, 0.01).empty());
}

TEST_CASE("drafts shorten as rows get dearer") {
    const Tokens repetitive(40, 7);
    CHECK(first_draft(repetitive, 15, 0.02).size() == 15);
    CHECK(first_draft(repetitive, 15, 0.5).size() == 3);
    CHECK(first_draft(repetitive, 15, 1).empty());
}

TEST_CASE("a quotation with edits takes few steps") {
    Tokens text(400);
    std::iota(text.begin(), text.end(), 0);
    Tokens edited = text;
    for (std::size_t place = 20; place < edited.size(); place += 40) edited[place] += 1000;
    CHECK(simulated_time(text, edited, 0.1) < 400.0 / 3);
}

TEST_CASE("matches that predict nothing soon cost nothing") {
    const double row_cost = GENERATE(0.1, 0.3, 0.6);
    std::mt19937 random(1);
    Tokens noise(2000);
    for (Token& token : noise) token = static_cast<Token>(random() % 30);
    CHECK(simulated_time({0}, noise, row_cost) < 2000 * 1.02);
}

TEST_CASE("the cost of a row is learnt from steps, and forgotten without them") {
    DraftCost cost;
    const double assumed = cost.per_row();
    cost.record(1, 4, 9.0);  // there is no plain step to compare it with
    CHECK(cost.per_row() == assumed);
    for (int step = 0; step < 50; ++step) {
        cost.record(1, 0, 0.010);
        cost.record(1, 4, 0.030);
    }
    CHECK(std::abs(cost.per_row() - 0.5) < 0.01);
    for (int step = 0; step < 1000; ++step) cost.record(1, 0, 0.010);
    CHECK(std::abs(cost.per_row() - assumed) < 0.01);
}

TEST_CASE("a network's costs are learnt against plain steps, unless they are fixed") {
    const bool are_fixed = GENERATE(false, true);
    DraftCost cost({.row = 0.15, .pass = 0.1, .backlog_row = 0.01, .are_fixed = are_fixed});
    int plain_steps = 0;
    for (int step = 0; step < 1000; ++step) {
        const bool is_plain = cost.needs_plain_step(1);
        plain_steps += is_plain ? 1 : 0;
        cost.record(1, is_plain ? 0 : 1, is_plain ? 0.010 : 0.013);
        cost.record_pass(0.006);
        cost.record_backlog(10, 0.005);
    }
    CHECK(std::abs(cost.per_row() - (are_fixed ? 0.15 : 0.3)) < 0.01);
    CHECK(std::abs(cost.per_pass() - (are_fixed ? 0.1 : 0.6)) < 0.01);
    CHECK(std::abs(cost.per_backlog_row() - (are_fixed ? 0.01 : 0.05)) < 0.001);
    CHECK(plain_steps <= (are_fixed ? 0 : 20));
}

TEST_CASE("a network's odds are learnt for each degree of its confidence") {
    DraftOdds odds;
    Tokens sequence{0};
    odds.observe(sequence);
    for (int position = 1; position <= 200; ++position) {
        // It is right exactly when it is unsure. The second token follows a wrong one, or has no judge.
        const bool is_sure = position % 4 == 0;
        odds.expect(position, is_sure ? 1 : 0, is_sure ? 0.99 : 0.1);
        odds.expect(position + 1, 0, 0.99);
        sequence.push_back(0);
        odds.observe(sequence);
    }
    CHECK(odds.expect(201, 0, 0.1) > 0.9);
    CHECK(odds.expect(201, 0, 0.99) < 0.3);
    CHECK(std::abs(odds.chance() - 0.75) < 0.05);
}

}  // namespace
}  // namespace qwenrt
