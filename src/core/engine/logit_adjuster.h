// What one sequence's own tokens and settings do to its next logits: the penalties and the biases.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "core/backend/row_query.h"
#include "core/engine/dry_penalty.h"
#include "qwenrt/model.h"

namespace qwenrt {

class LogitAdjuster {
public:
    // `sampling` is resolved. Throws invalid_argument for a bias that is NaN or infinity, or no real token's.
    LogitAdjuster(const Sampling& sampling, int real_tokens, const std::map<Token, float>& bias, DryPenalty dry = {});

    // Takes in the tokens that `sequence` has gained since the last call. The first call's are the prompt.
    void observe(std::span<const Token> sequence, std::span<const Token> draft);
    // For the row after so many draft tokens. It asks for nothing yet, and is valid until observe().
    [[nodiscard]] RowQuery query(int row) const;

    [[nodiscard]] std::size_t observed() const { return observed_; }

private:
    void penalize(Token token);
    void count(Token token, int change);
    [[nodiscard]] std::vector<TokenBias> summed_biases(const std::map<Token, float>& dry = {}) const;

    struct Entry {
        float bias = 0;
        int count = 0;  // in the reply
    };

    int real_tokens_;
    float repeat_penalty_;
    float presence_penalty_;
    float frequency_penalty_;
    DryPenalty dry_;
    std::size_t observed_ = 0;
    std::vector<Token> draft_;        // the one last observed
    std::vector<bool> is_penalized_;  // [real tokens]; empty without a repetition penalty
    std::vector<Token> penalized_;
    std::vector<std::size_t> penalized_counts_{0};  // by row
    std::map<Token, Entry> entries_;
    std::vector<std::vector<TokenBias>> biases_;  // by row; one serves all where counts do not matter
};

}  // namespace qwenrt
