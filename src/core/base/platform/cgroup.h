// Where Linux keeps a container's limits.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace qwenrt {

// The folders of this process's cgroup and of its ancestors, whose limits apply too: version 2's, and version 1's
// for `controller`. Tests give another `root`.
std::vector<std::filesystem::path> cgroup_folders(std::string_view controller, const std::filesystem::path& root = "/");

// The numbers at the start of a file. A missing file has none, and so has one that says "max".
std::vector<std::int64_t> leading_numbers(const std::filesystem::path& file);

}  // namespace qwenrt
