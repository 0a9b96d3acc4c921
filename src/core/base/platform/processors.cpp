#include "core/base/platform/processors.h"

#include <sched.h>
#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <set>
#include <string>

#include "core/base/boundary.h"
#include "core/base/platform/cgroup.h"
#include "qwenrt/device.h"

namespace qwenrt {

double thread_cpu_seconds() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

#ifdef __aarch64__
bool has_arm_dot_product() { return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }
#endif

int usable_cores(std::span<const int> allowed, const std::filesystem::path& root) {
    std::set<std::int64_t> first_siblings;
    for (const int processor : allowed) {
        const auto folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(processor));
        const auto siblings = leading_numbers(folder / "topology/thread_siblings_list");
        first_siblings.insert(siblings.empty() ? processor : siblings.front());
    }

    auto cores = std::ssize(first_siblings);
    for (const auto& folder : cgroup_folders("cpu", root)) {
        // Microseconds of quota, then of period. Version 1 keeps them in two files, and writes -1 for no quota.
        std::vector<std::int64_t> limit;
        for (const char* file : {"cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
            std::ranges::copy(leading_numbers(folder / file), std::back_inserter(limit));
        }
        if (limit.size() == 2 && limit[0] > 0 && limit[1] > 0)
            cores = std::min<std::int64_t>(cores, limit[0] / limit[1]);
    }
    return std::max(1, static_cast<int>(cores));
}

int default_threads() {
    return at_boundary({"count the cores"}, [] {
        std::array<cpu_set_t, 8> mask{};  // 8,192 processors
        sched_getaffinity(0, sizeof mask, mask.data());
        std::vector<int> allowed;
        for (int processor = 0; processor < static_cast<int>(8 * sizeof mask); ++processor) {
            if (CPU_ISSET_S(processor, sizeof mask, mask.data())) allowed.push_back(processor);
        }
        return usable_cores(allowed);
    });
}

}  // namespace qwenrt
