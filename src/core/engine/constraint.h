// Keeps one generation's answer to a grammar: the mask of each row, and the tokens that the grammar forces.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "core/text/grammar_matcher.h"
#include "qwenrt/model.h"

namespace qwenrt {

// Where the grammar forces a text, only the tokenizer's own spelling of it is allowed, which is the one that the model
// was trained on. So those tokens are drafts that are always right. The last of them may yet merge with what follows,
// and is only likely.
class Constraint {
public:
    enum class Phase {
        opening,    // the model may begin a think block or its answer
        reasoning,  // which is free
        separator,  // it may write the empty line that follows the block, or its answer
        answer,
    };

    // Throws invalid_argument if the grammar is another vocabulary's.
    Constraint(const Grammar& grammar, const Model& model, std::span<const Token> end_tokens, Phase first);

    [[nodiscard]] Phase phase() const { return phase_; }
    // Whether whitespace at this point only sets the answer off from the reasoning, as it does without a grammar.
    [[nodiscard]] bool space_is_separator() const { return is_free_text_ && phase_ == Phase::separator; }
    // Follows a sampled token that is no end token. True if it belongs to the answer.
    bool take(Token token);
    // `separated` says that the empty line has been written too.
    void end_reasoning(bool separated);

    // Replaces the draft by up to `most` forced tokens, or else cuts it where it leaves the grammar.
    void revise(std::vector<Token>& draft, int most);
    // Whether that will replace or drop any draft.
    [[nodiscard]] bool dictates() const { return phase_ != Phase::reasoning && (!preamble_.empty() || forces_next()); }
    // Makes room for a mask for each of so many rows.
    void reserve_masks(int rows);
    // Empty while the model reasons.
    [[nodiscard]] std::span<const std::uint32_t> mask(int row) const;
    // For the next row, and for the one after each draft token.
    void fill_masks(std::span<const Token> draft);

private:
    [[nodiscard]] bool forces_next() const { return forced_.size() > 1; }
    bool advance(Token token);
    void find_forced_tokens();
    // Goes through as much of `tokens` as is allowed, calling `visit` after each, and comes back. Returns their number.
    template <class Visit>
    int walk(std::span<const Token> tokens, const Visit& visit);
    void fill_mask(int row);

    const Tokenizer& tokenizer_;
    GrammarMatcher matcher_;
    Phase phase_;
    bool is_free_text_;
    std::deque<Token> forced_;
    std::deque<Token> preamble_;  // what may come in place of the answer, in order: the tag, or the empty line
    std::vector<std::uint32_t> masks_;
};

}  // namespace qwenrt
