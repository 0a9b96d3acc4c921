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

// "v-DIGEST/", which changes with any of the files. index.html asks for them there, so that a browser may keep them.
std::string_view page_version_folder();

}  // namespace qwenrt::tools
