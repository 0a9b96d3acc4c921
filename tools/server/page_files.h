// The chat page and its libraries, which page/embed.cmake turns into a source file.
#pragma once

#include <span>
#include <string_view>

namespace qwenrt::tools {

struct PageFile {
    std::string_view name;  // its path below /page/
    const char* type;
    std::string_view bytes;
};

std::span<const PageFile> page_files();

}  // namespace qwenrt::tools
