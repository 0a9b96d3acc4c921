// DRY, p-e-w's penalty on tokens that would go on repeating an earlier run. DryOptions defines it.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "qwenrt/engine.h"

namespace qwenrt {

class DryPenalty {
public:
    using TokenBytes = std::function<std::string_view(Token)>;

    DryPenalty() = default;  // off
    // Throws invalid_argument for options out of range.
    DryPenalty(DryOptions options, TokenBytes bytes);

    [[nodiscard]] bool is_on() const { return options_.multiplier > 0 && options_.last_tokens > 0; }
    // What each token loses after `sequence` and then `draft`, in time linear in their length.
    [[nodiscard]] std::map<Token, float> after(std::span<const Token> sequence, std::span<const Token> draft) const;

private:
    [[nodiscard]] int tokens_since_breaker(std::span<const Token> backwards, int most) const;
    [[nodiscard]] bool holds_breaker(Token token) const;

    DryOptions options_;
    TokenBytes bytes_;
};

}  // namespace qwenrt
