// Ollama's chat templates, which are Go's text/template.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace qwenrt {

// A Jinja template that gives Ollama's prompts. Empty unless `source` describes one turn, with nothing but the fields
// .System, .Prompt and .Response and conditions on them.
std::optional<std::string> go_template_as_jinja(std::string_view source);

}  // namespace qwenrt
