#pragma once

#include <optional>

#include "core/text/grammar/rules.h"
#include "core/text/tool_call_splitter.h"
#include "qwenrt/grammar.h"

namespace qwenrt::grammar {

inline bool requires_call(const GrammarOptions& options) {
    return options.require_tool_call || !options.tool_name.empty();
}

// JSON that the schema in `text` accepts.
Expression schema_rules(Rules& rules, std::string_view text);

// Calls of the tools in `options`, or, where it allows one, an answer: `answer`, or else free text.
Expression tool_rules(Rules& rules, const GrammarOptions& options, CallForm form,
                      const std::optional<Expression>& answer);

}  // namespace qwenrt::grammar
