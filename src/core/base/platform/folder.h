#pragma once

#include <dirent.h>

#include <cerrno>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

namespace qwenrt {

// A folder's entries, in no order. Unlike libstdc++'s directory_iterator, it survives a failed allocation.
inline std::vector<std::filesystem::path> list_folder(const std::filesystem::path& folder) {
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(folder.c_str()), ::closedir);
    std::vector<std::filesystem::path> paths;
    while (stream) {
        errno = 0;
        const dirent* entry = ::readdir(stream.get());
        if (entry == nullptr && errno == 0) return paths;
        if (entry == nullptr) break;
        if (const std::string_view name = entry->d_name; name != "." && name != "..") paths.push_back(folder / name);
    }
    const std::error_code cause(errno, std::generic_category());
    throw std::filesystem::filesystem_error("cannot list", folder, cause);
}

}  // namespace qwenrt
