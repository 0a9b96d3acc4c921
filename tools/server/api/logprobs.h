// Tokens and their log-probabilities, in OpenAI's two forms.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/json.h"
#include "qwenrt/engine.h"
#include "server/memory.h"

namespace qwenrt::tools {

// To hold while a tree of this result's log-probabilities is built.
RoomForJson room_for_logprobs(const Result& result, std::span<const ScoredToken> prompt_scores = {});

// An object for each token, as chats have. llama.cpp's form adds the ids.
Json logprob_entries(const Tokenizer& tokenizer, std::span<const ScoredToken> tokens, bool with_ids = false);

// The columns of /v1/completions, for one choice. Offsets count characters, and run on through a stream.
class LogprobColumns {
public:
    explicit LogprobColumns(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

    // `text` is what the choice shows of `prompt`. Nothing predicts the first token, so `scores` lacks it.
    void add_prompt(std::string_view text, std::span<const Token> prompt, std::span<const ScoredToken> scores);
    void add(std::span<const ScoredToken> tokens);
    // Those added since the last call.
    Json take();

private:
    void add_row(Token token, const ScoredToken* score, bool is_shown);

    Tokenizer tokenizer_;
    std::vector<Json> spellings_, logprobs_, likeliest_, offsets_;
    std::size_t characters_ = 0;
};

}  // namespace qwenrt::tools
