#pragma once

#include <filesystem>
#include <span>

namespace qwenrt {

// The physical cores among the logical processors `allowed`, capped by the cgroup's quota. Tests give another `root`.
int usable_cores(std::span<const int> allowed, const std::filesystem::path& root = "/");

// Whether every core has SDOT. Defined on 64-bit Arm only.
bool has_arm_dot_product();

// The processor time that the calling thread has used.
double thread_cpu_seconds();

}  // namespace qwenrt
