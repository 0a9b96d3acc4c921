// Text that users hand to a tool.
#pragma once

#include <string>
#include <string_view>

namespace qwenrt::tools {

enum class LineEnds { to_newline, as_stored };

// The UTF-8 text of a file, or of standard input for "-", without a BOM. Throws for more than 64 MiB, and
// for any other content, which it names.
std::string read_text(const std::string& path, LineEnds line_ends = LineEnds::to_newline);

// How messages name the path.
std::string_view input_name(const std::string& path);

// Throws, naming `source` and the offset.
void require_utf8(std::string_view text, std::string_view source);

// Without the white space at either end, the ideographic space that indents Chinese included.
std::string_view trim(std::string_view text);

}  // namespace qwenrt::tools
