// CommonMark, with GitHub's tables and task lists.
#pragma once

#include "cli/parts.h"

namespace qwenrt::tools {

// Whether a line opens a heading or fenced code.
bool looks_like_markdown(std::string_view document);

// The prose of the headings, paragraphs, list items and table cells, with only `source` and `holder` set.
std::vector<Part> find_markdown_parts(std::string_view document, PartKind kind);

}  // namespace qwenrt::tools
