// How often a network's draft tokens are right for one request.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "qwenrt/common.h"

namespace qwenrt {

struct DraftToken {
    Token token = 0;
    double chance = 0;  // that it is right, if those before it are
};

// Each request learns on its own, or its speed would tell of other users' text.
class DraftOdds {
public:
    // Before a token is made.
    [[nodiscard]] double chance() const;
    // Notes the token that the network expects at `position` with `probability`, and returns its chance. It is judged
    // whether a step checks it or not.
    double expect(int position, Token token, double probability);
    // Takes in the tokens that `sequence` has gained since the last call. The first call's are the prompt.
    void observe(std::span<const Token> sequence);
    // Where drafts do not pay, a trial shows whether they do again. False if so many steps' time is too much for one.
    bool afford_trial(double time);

private:
    // The network's own probability for a token tells much about it.
    struct Grade {
        double most_probability;
        double assumed_chance;
        double assumed_share;  // of all tokens
        double tokens = 0;
        double right = 0;

        [[nodiscard]] double chance() const;
    };

    struct Expected {
        int position;
        Token token;
        int grade;
    };

    void judge(int grade, bool is_right);

    std::array<Grade, 5> grades_{
        {{0.3, 0.2, 0.1}, {0.5, 0.45, 0.1}, {0.7, 0.65, 0.15}, {0.9, 0.8, 0.2}, {1, 0.95, 0.45}}};
    std::vector<Expected> expected_;  // at consecutive positions
    int observed_ = 0;
    double allowance_ = 0;  // for trials, in steps
};

}  // namespace qwenrt
