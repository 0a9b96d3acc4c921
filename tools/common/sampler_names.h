// llama.cpp's names for the steps of sampling, in --samplers and in requests.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "qwenrt/engine.h"

namespace qwenrt::tools {

// Names such as "top_k", or their letters. Those of samplers that qwenrt lacks are dropped, since they can only be off.
// Throws UsageError for any other, and for one that comes twice.
std::vector<SamplerStep> parse_samplers(const std::vector<std::string>& names);
// "edk" gives "e", "d" and "k".
std::vector<std::string> split_letters(std::string_view letters);

}  // namespace qwenrt::tools
