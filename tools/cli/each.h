#pragma once

#include <stop_token>
#include <string_view>

#include "cli/answer.h"

namespace qwenrt::tools {

// Prints `document` with each line or paragraph replaced by its answer. The parts run in batches, and those that an
// earlier run of the same job answered do not run again. Throws at the end if an answer is cut or empty.
void answer_each(Session& session, std::string_view document, const std::stop_token& stop);

}  // namespace qwenrt::tools
