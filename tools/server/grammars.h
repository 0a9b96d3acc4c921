// Compiling requests' grammars, away from the engine's thread.
#pragma once

#include <string>

#include "qwenrt/grammar.h"
#include "server/job.h"

namespace qwenrt::tools {

// Waits for a turn, and throws at once if the job's client leaves meanwhile. A refusal names `parameter`, the field
// that describes the answer, and "tools" if there are some.
Grammar compile_grammar(const GrammarOptions& options, const std::string& parameter, const Model& model, Job& job);

}  // namespace qwenrt::tools
