// What the engine's whole-model tests share.
#pragma once

#include <map>
#include <vector>

#include "qwenrt/qwenrt.h"

namespace qwenrt::test {

inline const GenerateOptions greedy{.sampling = {.temperature = 0.0F}, .max_tokens = 100};

inline Model load(const std::filesystem::path& path, ModelOptions options = {}) {
    options.device = Device::cpu;
    options.threads = 1;
    return Model::load(path, options);
}

inline ModelOptions with_cache(CacheType type, ModelOptions options = {}) {
    options.key_cache = options.value_cache = type;
    return options;
}

// Exactly `tokens` tokens, from a distribution flat enough that a changed logit soon changes one.
inline GenerateOptions sampled(int tokens, std::uint64_t seed) {
    return {.sampling = {.temperature = 2.0F, .top_k = seed % 2 == 0 ? 0 : 40, .repeat_penalty = 1.1F, .seed = seed},
            .max_tokens = tokens,
            .ignore_eos = true};
}

// Ordinary tokens that differ from the first one on for each `seed` below 100.
inline std::vector<Token> some_tokens(int count, int seed = 0) {
    std::vector<Token> tokens(count);
    for (int i = 0; i < count; ++i) tokens[i] = (seed + i * (i + 7)) % 311;
    return tokens;
}

inline std::map<RequestId, Result> drain(Engine& engine) {
    std::map<RequestId, Result> results;
    while (!engine.idle()) {
        for (Finished& finished : engine.step()) results[finished.id] = std::move(finished.result);
    }
    return results;
}

inline std::vector<float> all_logits(Engine& engine, std::span<const Token> tokens, int first = 0) {
    std::vector<float> all;
    engine.score(tokens, first,
                 [&](int, std::span<const float> row) { all.insert(all.end(), row.begin(), row.end()); });
    return all;
}

template <class Work>
bool fails_with(ErrorCode code, const Work& work) {
    try {
        work();
    } catch (const Error& error) {
        return error.code() == code;
    }
    return false;
}

}  // namespace qwenrt::test
