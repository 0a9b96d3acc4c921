#pragma once

#include <optional>
#include <span>

#include "qwenrt/engine.h"

namespace qwenrt {

// A token's share among the real ones. Nothing if a logit is not finite.
std::optional<ScoredToken> score_token(std::span<const float> logits, int real_tokens, Token token, int likeliest);

}  // namespace qwenrt
