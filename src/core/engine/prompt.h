// Making and checking a prompt, which needs no engine.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "qwenrt/engine.h"

namespace qwenrt {

std::vector<Token> encode_chat(const Model& model, const std::vector<Message>& messages,
                               const GenerateOptions& options);

// Throws invalid_argument for a model that gives no logits.
void require_head(const Model& model);
// Throws invalid_argument if there is no token, or one that the model has no row for.
void check_tokens(const Model& model, std::span<const Token> tokens);
// Throws context_full if there is none.
void check_room_for_answer(const Model& model, std::span<const Token> prompt);
// For the end of a context_full error.
std::string_view context_remedy(const Model& model);

}  // namespace qwenrt
