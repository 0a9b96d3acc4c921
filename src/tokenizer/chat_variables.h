// A conversation as a template sees it.
#pragma once

#include <vector>

#include "tokenizer/chat_template_impl.h"
#include "tokenizer/jinja/value.h"

namespace qwenrt {

// Most templates want a tool call's arguments as an object. DeepSeek's want a string, and fail on an object.
// Arguments that are no JSON object are a string where the template takes one, and else wrapped in an object.
enum class ArgumentForm { object, string, either };

// The variables that transformers' apply_chat_template passes.
jinja::Variables make_variables(const ChatTemplate::Impl& chat, const std::vector<Message>& messages,
                                const ChatOptions& options, ArgumentForm form);

// Gives the tools, of which there are some, empty values for the optional fields that they lack.
void complete_tools(jinja::Variables& variables);

}  // namespace qwenrt
