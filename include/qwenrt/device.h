// The processors of this machine, and the plan that places a model on them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "qwenrt/common.h"

namespace qwenrt {

enum class Device { automatic, cpu, cuda };

/// The CPU's kernel tiers.
enum class Isa { automatic, portable, avx2, avxvnni, avx512, neon };

/// A GPU's kernel tiers, from the oldest to the newest.
enum class GpuTier { automatic, dp4a, turing, ampere, bf16 };

struct DeviceInfo {
    std::string name;         ///< "cpu", "cuda:0", ...; "cuda" when no GPU could be listed.
    std::string description;  ///< The product's name and its kernel tier.
    std::uint64_t total_bytes = 0;
    std::uint64_t free_bytes = 0;
    std::string problem;  ///< Why the device cannot be used; empty when it can.
    std::string remedy;
};

/// The CPU, then each GPU. Thread-safe. Leaves the driver alone when QWENRT_DEVICE is "cpu".
QWENRT_API std::vector<DeviceInfo> list_devices();

/// Physical cores within the affinity mask and the cgroup's quota.
QWENRT_API int default_threads();

/// Measured limits on a model's speed. A multiplication and an addition are two operations.
struct Ceilings {
    double bytes_per_s = 0;                 ///< Reading the weights, and doing nothing with them.
    double product_operations_per_s = 0;    ///< With the instructions that most of the weights use.
    double attention_operations_per_s = 0;  ///< In float32.
};

struct DevicePlan {
    std::string name;
    std::string description;
    int layers = 0;
    std::uint64_t weight_bytes = 0;
    std::uint64_t cache_bytes = 0;  ///< With a full cache. The CPU commits these as they fill.
    std::uint64_t scratch_bytes = 0;
    int expert_layers = 0;  ///< Those whose experts it has. `layers` counts those whose attention or DeltaNet it has.

    [[nodiscard]] std::uint64_t bytes() const { return weight_bytes + cache_bytes + scratch_bytes; }
};

struct Plan {
    int context = 0;  ///< Most tokens of one request.
    std::vector<DevicePlan> devices;
    std::string summary;  ///< One line that says what runs where, and why.
    int batch = 0;        ///< Most tokens in one step.
    /// Whether a GPU runs longer prompts through the CPU's layers and experts too, whose weights are streamed to it.
    bool streams_prompts = false;
    int cache_tokens = 0;  ///< Of the KV cache, which all requests share.
    int parallel = 0;      ///< Most requests that run at once.
};

}  // namespace qwenrt
