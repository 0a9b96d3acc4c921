// What OpenAI's two kinds of completion and llama.cpp's own have in common. Clients mix their fields freely.
#pragma once

#include "server/api.h"

namespace qwenrt::tools {

// A text, token ids, or a list of those. The answers are raw text, with no reasoning.
void read_raw_prompts(const Parameter& given, ApiRequest& request);
// The same for the middle of some code.
void set_infill(Infill infill, ApiRequest& request);

// Limits, stop strings, sampling, choices, grammars and `stream`. It comes last, and refuses what nothing has read.
void read_completion_fields(Parameter& body, ApiRequest& request);
// What `return_progress` adds to a stream.
Json prompt_progress(const PrefillProgress& progress);

}  // namespace qwenrt::tools
