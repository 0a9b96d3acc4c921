// This machine's memory, processor and buses, as Linux reports them. Tests give another `root`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace qwenrt {

// Both within the limits of the process's cgroup and its ancestors.
struct HostMemory {
    std::uint64_t total_bytes = 0;
    std::uint64_t available_bytes = 0;  // counts file caches that the kernel can drop, and room that swap can make
};

HostMemory host_memory(const std::filesystem::path& root = "/");

std::string processor_name(const std::filesystem::path& root = "/");

// What the slowest PCI Express link on the way to a device, such as "0000:01:00.0", is rated for.
std::optional<double> pci_bytes_per_s(const std::string& address, const std::filesystem::path& root = "/");

}  // namespace qwenrt
