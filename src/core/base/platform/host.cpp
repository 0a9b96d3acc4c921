#include "core/base/platform/host.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <fstream>
#include <optional>

#include "core/base/platform/cgroup.h"

namespace qwenrt {
namespace {

namespace fs = std::filesystem;

struct CgroupFiles {
    const char* limit;
    const char* usage;
    const char* active_cache;
    const char* inactive_cache;
};

constexpr CgroupFiles cgroup_v1{"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file ",
                                "total_inactive_file "};
constexpr CgroupFiles cgroup_v2{"memory.max", "memory.current", "active_file ", "inactive_file "};

// The rest of the first line that starts with `label`.
std::optional<std::string> field(const fs::path& path, std::string_view label) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
        if (line.starts_with(label)) return line.erase(0, line.find_first_not_of(" \t:", label.size()));
    }
    return std::nullopt;
}

std::optional<std::uint64_t> number(const fs::path& path, std::string_view label = "") {
    const std::string text = field(path, label).value_or("");
    std::uint64_t value = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) return std::nullopt;
    return value;
}

void apply_limit(HostMemory& memory, const fs::path& group, const CgroupFiles& files) {
    const auto limit = number(group / files.limit);
    if (!limit) return;
    const std::uint64_t usage = number(group / files.usage).value_or(0);
    const std::uint64_t cache = number(group / "memory.stat", files.active_cache).value_or(0) +
                                number(group / "memory.stat", files.inactive_cache).value_or(0);
    const std::uint64_t held = usage - std::min(usage, cache);
    memory.total_bytes = std::min(memory.total_bytes, *limit);
    memory.available_bytes = std::min(memory.available_bytes, *limit - std::min(*limit, held));
}

}  // namespace

HostMemory host_memory(const fs::path& root) {
    const fs::path meminfo = root / "proc/meminfo";
    const auto physical_kib = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE) / 1024);
    const std::uint64_t total_kib = number(meminfo, "MemTotal").value_or(physical_kib);
    const std::uint64_t available_kib =
        number(meminfo, "MemAvailable").value_or(total_kib) + number(meminfo, "SwapFree").value_or(0);
    HostMemory memory{total_kib * 1024, std::min(available_kib, total_kib) * 1024};
    for (const fs::path& group : cgroup_folders("memory", root)) {
        apply_limit(memory, group, cgroup_v1);
        apply_limit(memory, group, cgroup_v2);
    }
    return memory;
}

std::string processor_name(const fs::path& root) { return field(root / "proc/cpuinfo", "model name").value_or("CPU"); }

// By the links' limits and not their present state, since an idle GPU slows its link down.
std::optional<double> pci_bytes_per_s(const std::string& address, const fs::path& root) {
    std::optional<double> least;
    std::error_code missing;
    for (fs::path device = fs::canonical(root / "sys/bus/pci/devices" / address, missing); device.has_relative_path();
         device = device.parent_path()) {
        const std::uint64_t gigatransfers = number(device / "max_link_speed").value_or(0);
        const std::uint64_t lanes = number(device / "max_link_width").value_or(0);
        const double bytes = static_cast<double>(gigatransfers * lanes) * 1e9 / 8;
        if (bytes > 0) least = std::min(bytes, least.value_or(bytes));
    }
    return least;
}

}  // namespace qwenrt
