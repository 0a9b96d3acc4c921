#include "core/engine/prompt.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/model/loaded_model.h"

namespace qwenrt {

std::vector<Token> encode_chat(const Model& model, const std::vector<Message>& messages,
                               const GenerateOptions& options) {
    ChatOptions chat_options{.tools = options.tools};
    if (options.reasoning_budget == 0) chat_options.enable_thinking = false;
    return model.chat_template().encode(messages, chat_options);
}

void require_head(const Model& model) {
    if (model.impl().readout.has_head) return;
    fail(ErrorCode::invalid_argument, "{} has no head for logits, so it can only {}; use an instruct model",
         model.info().name, model.info().purpose == Purpose::embedding ? "embed" : "rerank");
}

void check_tokens(const Model& model, std::span<const Token> tokens) {
    if (tokens.empty()) fail(ErrorCode::invalid_argument, "the prompt is empty; it needs at least one token");
    const int rows = model.info().vocabulary_rows;
    const auto stray = std::ranges::find_if(tokens, [&](Token token) { return token < 0 || token >= rows; });
    if (stray == tokens.end()) return;
    fail(ErrorCode::invalid_argument, "token {} at position {} is outside the model's vocabulary of 0 to {}", *stray,
         stray - tokens.begin(), rows - 1);
}

void check_room_for_answer(const Model& model, std::span<const Token> prompt) {
    if (std::ssize(prompt) < model.plan().context) return;
    fail(ErrorCode::context_full, "the prompt has {} tokens, which leaves no room for an answer in a context of {}{}",
         prompt.size(), model.plan().context, context_remedy(model));
}

std::string_view context_remedy(const Model& model) {
    if (model.plan().context < model.info().trained_context) {
        return model.impl().cache_limits_context ? "; shorten it or raise --cache-tokens and -c"
                                                 : "; shorten it or raise the context (-c)";
    }
    return ", all that the model was trained for; shorten it, or extend that with --rope-scaling, --rope-scale and -c";
}

}  // namespace qwenrt
