// The fields that several APIs have in common.
#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "server/api.h"

namespace qwenrt::tools {

inline constexpr int any_count = std::numeric_limits<int>::max();
inline constexpr int most_logprobs = 20;

// A number of tokens. As on the command line, -1 is no limit.
std::optional<int> read_limit(const Parameter& limit);
// An array of ids.
std::vector<Token> read_tokens(const Parameter& array);
// A string, or a list of them.
std::vector<std::string> read_stops(const Parameter& given);
// temperature, top_k, top_p, min_p, the three penalties, seed, logit_bias and ignore_eos.
void read_sampling(Parameter& body, GenerateOptions& options);

// enable_thinking, chat_template_kwargs and reasoning_budget, and `effort`, a word such as "low", which each API puts
// elsewhere. A reader may set `chat.enable_thinking` and `options.reasoning_budget` first.
void read_thinking(Parameter& body, const std::optional<Parameter>& effort, GenerateOptions& options,
                   ChatOptions& chat);

// If the assistant's text comes last, it is the start of the answer. An empty one is dropped.
void continue_last_text(Conversation& conversation);

// The grammar in which to set what `field` says of the answer. Only one field may.
GrammarOptions& constrain_answer(ApiRequest& request, const Parameter& field);
// The `type` in `format`: "text", "json_object", or "json_schema", whose `schema` each API puts elsewhere.
void read_format(Parameter& format, const std::optional<Parameter>& schema, ApiRequest& request);

struct ToolChoice {
    bool required = false;
    std::string name = {};  // of the one tool that must be called, if any
    bool parallel = true;
};

// Once `chat` has its tools, in the form of OpenAI's chats. Those that are "strict" get valid calls whatever the
// choice.
void constrain_calls(ApiRequest& request, const ChatOptions& chat, const ToolChoice& choice);

}  // namespace qwenrt::tools
