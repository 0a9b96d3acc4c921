// This machine's memory and processor, as Linux reports them. Tests give another `root`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace qwenrt {

// Both within the limits of the process's cgroup and its ancestors.
struct HostMemory {
    std::uint64_t total_bytes = 0;
    std::uint64_t available_bytes = 0;  // counts file caches that the kernel can drop, and room that swap can make
};

HostMemory host_memory(const std::filesystem::path& root = "/");

std::string processor_name(const std::filesystem::path& root = "/");

}  // namespace qwenrt
