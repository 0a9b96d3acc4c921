// Drafts a sequence's next tokens from its own past, for speculative decoding.
#pragma once

#include <array>
#include <span>
#include <unordered_map>
#include <vector>

#include "qwenrt/common.h"

namespace qwenrt {

// The draft is what followed the longest earlier occurrence of the sequence's end. Every new token shows whether that
// draft was right, drafted or not, so the odds are learnt at no cost.
class NgramDrafter {
public:
    // Takes in the tokens that `sequence` has gained since the last call. The first call's are the prompt.
    void observe(std::span<const Token> sequence);
    // That a draft's token `index` is right, if those before it are. 0 if there is no draft.
    [[nodiscard]] double chance(int index) const;
    [[nodiscard]] Token next(std::span<const Token> sequence, std::span<const Token> draft) const;

private:
    void add_place(Token token);
    void find_match(std::span<const Token> sequence);

    std::unordered_map<Token, int> last_place_;
    std::vector<int> earlier_place_;  // by position: where its token stood before, or -1
    int source_ = 0;                  // the position of the token that is drafted next
    int matched_ = 0;                 // tokens before it that equal the sequence's end; 0 if there is no draft
    // How often a draft token is right after a match of 1, 2, ... tokens. The last entry covers all longer ones.
    std::array<double, 8> hit_rates_{0.15, 0.3, 0.45, 0.55, 0.65, 0.75, 0.8, 0.9};
};

}  // namespace qwenrt
