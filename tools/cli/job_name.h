#pragma once

#include <string>
#include <string_view>

#include "cli/answer.h"
#include "cli/parts.h"

namespace qwenrt::tools {

// A hash of all that decides an --each job's answers. -n and -c only cut them, and so may change between its runs.
std::string name_job(const Session& session, std::string_view document, DocumentFormat format);

}  // namespace qwenrt::tools
