// The fields that several APIs have in common.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "common/parameters.h"
#include "qwenrt/engine.h"

namespace qwenrt::tools {

inline constexpr int any_count = std::numeric_limits<int>::max();
inline constexpr int most_logprobs = 20;

// A number of tokens. As on the command line, -1 is no limit.
std::optional<int> read_limit(const Parameter& limit);
// A string, or a list of them.
std::vector<std::string> read_stops(const Parameter& given);
// temperature, top_k, top_p, min_p, the three penalties, seed, logit_bias and ignore_eos.
void read_sampling(Parameter& body, GenerateOptions& options);

// enable_thinking, chat_template_kwargs and reasoning_budget, and `effort`, a word such as "low", which each API puts
// elsewhere. A reader may set `chat.enable_thinking` and `options.reasoning_budget` first.
void read_thinking(Parameter& body, const std::optional<Parameter>& effort, GenerateOptions& options,
                   ChatOptions& chat);

}  // namespace qwenrt::tools
