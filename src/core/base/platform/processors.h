#pragma once

#include <filesystem>
#include <span>

namespace qwenrt {

// The physical cores among the logical processors `allowed`, capped by the cgroup's quota. Tests give another `root`.
int usable_cores(std::span<const int> allowed, const std::filesystem::path& root = "/");

}  // namespace qwenrt
