// What a model takes of each device, for any assignment of its blocks. Arithmetic only: it touches no device.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/backend/backend.h"
#include "core/devices/backends.h"
#include "core/model/blocks.h"
#include "qwenrt/model.h"

namespace qwenrt {

// With the row before them, a request's draft tokens are as many as a GPU's decode kernel takes.
inline constexpr int max_draft_tokens = 15;

struct BlockSizes {
    BlockKind kind;
    int layer;                                      // MTP counts to the last
    std::vector<std::vector<MatrixShape>> linears;  // the parts of each
    int feed_forward = 0;
    ExpertShape experts = {};
    bool is_recurrent = false;  // a DeltaNet mixer
    bool is_mtp = false;
};

struct ModelSizes {
    DeviceShape shape;  // of the whole model
    std::vector<BlockSizes> blocks;
    bool tied_head = false;
};

ModelSizes sizes_of(const Config& config, std::span<const BlockSpec> blocks, const ModelOptions& options);

struct Budget {
    std::string name;
    std::string description;
    Footprint footprint{};
    std::uint64_t bytes = 0;
    int ordinal = -1;  // -1 is the CPU
    float share = 0;   // of the GPUs' layers; 0 on every GPU leaves that to the planner
    GpuHardware gpu = {};
    std::optional<double> bus_bytes_per_s = {};

    [[nodiscard]] bool is_gpu() const { return ordinal >= 0; }
    [[nodiscard]] std::string description_with_tier() const {
        return gpu.tier == GpuTier::automatic ? description : description + ", " + std::string(tier_name(gpu.tier));
    }
};

struct Budgets {
    Budget cpu;
    std::vector<Budget> gpus;  // in the order in which they fill, from the model's end
};

struct PlanRequest {
    // The KV cache gets as many tokens as fit, within these.
    int least_tokens = 0;
    int most_tokens = 0;
    int batch = ModelOptions::automatic;
    int gpu_layers = ModelOptions::automatic;
    int context = max_context;  // a smaller cache lowers it
    int parallel = 1;
    bool fills_gpus = false;  // whether the cache goes on to a context for each request, with what the GPUs have left
    int cpu_expert_layers = ModelOptions::automatic;
    int threads = 1;
};

// What the planner chooses.
struct Assignment {
    std::vector<const Budget*> devices;  // by block
    int cache_tokens = 0;
    int batch = 0;
    bool streams_prompts = false;
    int states = 0;
};

struct PlacedDevice {
    Budget budget;
    DeviceShape shape;
    DevicePlan plan;

    [[nodiscard]] bool fits() const { return plan.bytes() <= budget.bytes; }
};

struct Placement {
    int cache_tokens = 0;
    std::vector<PlacedDevice> devices;  // in the order of their first blocks
    std::vector<int> device_of_block;
    // The second device, a GPU, runs so many leading blocks in the CPU's place, for steps with so many prompt rows.
    int streamed_blocks = 0;
    int least_streamed_rows = 0;

    [[nodiscard]] int context() const { return devices.front().shape.context; }
    [[nodiscard]] bool fits() const;
    [[nodiscard]] int gpu_layers() const;
    [[nodiscard]] int cpu_expert_layers() const {
        return devices.front().budget.is_gpu() ? 0 : devices.front().plan.expert_layers;
    }
    // Those that have any experts there too.
    [[nodiscard]] int whole_gpu_layers() const;
    [[nodiscard]] bool streams_prompts() const { return streamed_blocks > 0; }
};

// The rows for which the CPU takes as long to multiply by a weight as the bus takes to carry it. It goes by what both
// are rated for: were it timed, a run on a GPU would not repeat exactly.
int least_streamed_rows(TensorType type, int threads, std::optional<double> bus_bytes_per_s);

// Counts each device's bytes.
Placement lay_out(const ModelSizes& model, const PlanRequest& request, const Assignment& assignment);

}  // namespace qwenrt
