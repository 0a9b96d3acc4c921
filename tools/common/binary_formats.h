// Files that people take for text.
#pragma once

#include <optional>
#include <string_view>

namespace qwenrt::tools {

struct BinaryFormat {
    std::string_view name;  // "a PDF"
    std::string_view remedy;
};

// By content. Text may begin with a signature such as "ID3", so what `reads_as_text` can only be a PDF.
std::optional<BinaryFormat> find_binary_format(std::string_view bytes, bool reads_as_text);

}  // namespace qwenrt::tools
