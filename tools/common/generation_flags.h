// The flags that say how a model answers.
#pragma once

#include <optional>
#include <string>

#include "common/arguments.h"
#include "qwenrt/engine.h"

namespace qwenrt::tools {

struct GenerationFlags {
    GenerateOptions options;
    std::optional<std::string> system;
    std::optional<std::string> template_variables;  // a JSON object
    std::optional<std::string> reasoning_effort;
    bool no_think = false;
    bool think = false;  // small Qwen3.5 models wait to be asked

    // Completes `options` after parsing. Throws for text that is not UTF-8.
    void finish();
};

// --system, -n, --stop, and the flags for reasoning.
void add_answer_flags(Arguments& arguments, GenerationFlags& flags);
void add_sampling_flags(Arguments& arguments, GenerateOptions& options);

}  // namespace qwenrt::tools
