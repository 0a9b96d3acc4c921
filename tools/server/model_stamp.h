// Tells whether a model's files are still the same, without reading its weights.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace qwenrt::tools {

struct FileStamp {
    std::string path;
    std::uint64_t inode = 0;  // a file that is moved into place may have the same size and time
    std::int64_t size = 0;
    std::int64_t modified_ns = 0;

    bool operator==(const FileStamp&) const = default;
};

using ModelStamp = std::vector<FileStamp>;

// Throws as Model::inspect() does.
ModelStamp stamp_model(const std::filesystem::path& model);

}  // namespace qwenrt::tools
