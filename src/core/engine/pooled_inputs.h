// What a call to embed or to rerank asks for, checked and as tokens. Making it needs no engine.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/engine/cache_scope.h"
#include "qwenrt/engine.h"

namespace qwenrt {

struct PooledInputs {
    // The first `lead_tokens` of the lead, and then `rest`.
    struct Prompt {
        int lead_tokens = 0;
        std::vector<Token> rest;
    };

    std::string_view noun;         // for one of them, in messages
    std::vector<Token> lead = {};  // kept once, since it may be far longer than the texts
    std::vector<Prompt> prompts = {};
    int tokens = 0;  // of them all
    CacheScope scope = {.is_cached = false};
    int shared_tokens = 0;  // at the start of every prompt
    // From a prompt's last hidden state to its values.
    std::function<std::vector<float>(std::span<const float> hidden)> read_out = {};
    // Hands them to the caller, or puts them in the result.
    std::function<void(int index, std::vector<float> values, Result& result)> keep = {};

    // Once for each.
    std::vector<Token> take_prompt(int index);
};

// `model` must outlive what these return. They throw invalid_argument, unsupported or context_full.
PooledInputs texts_to_embed(const Model& model, std::span<const std::string> texts, const EmbedOptions& options);
PooledInputs tokens_to_embed(const Model& model, std::vector<std::vector<Token>> texts, const EmbedOptions& options);
PooledInputs documents_to_rerank(const Model& model, std::string_view query, std::span<const std::string> documents,
                                 const RerankOptions& options);

}  // namespace qwenrt
