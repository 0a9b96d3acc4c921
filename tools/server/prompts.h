// The part of reading a request that needs the model.
#pragma once

#include <optional>
#include <vector>

#include "server/api.h"

namespace qwenrt::tools {

// Takes the request's prompts, and sets `options.tools`.
std::vector<std::vector<Token>> encode_prompts(ApiRequest& request, const Model& model, Service& service);
// Afterwards. Empty if there is none, or it was only for tools that are left out.
std::optional<GrammarOptions> complete_grammar(ApiRequest& request);

}  // namespace qwenrt::tools
