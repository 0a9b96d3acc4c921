#pragma once

#include <span>

#include "qwenrt/engine.h"

namespace qwenrt {

// `logits` are those of the real tokens, and finite.
ScoredToken score_token(std::span<const float> logits, Token token, int likeliest);

}  // namespace qwenrt
