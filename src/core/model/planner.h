// Decides which device runs which layers, and with what context. Arithmetic only: it touches no device.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/backend/backend.h"
#include "core/devices/backends.h"
#include "qwenrt/model.h"

namespace qwenrt {

// The context shrinks this far before a layer leaves the GPUs.
inline constexpr int least_automatic_context = 4096;
inline constexpr int usual_batch = 512;

struct ModelSizes {
    DeviceShape shape;  // of the whole model
    MatrixShape embedding;
    std::vector<std::vector<MatrixShape>> layers;
    MatrixShape head;
    bool tied_head = false;
    std::vector<std::vector<MatrixShape>> linears = {};  // the layers' matrices again, by product
};

struct Budget {
    std::string name;
    std::string description;
    Footprint footprint{};
    std::uint64_t bytes = 0;
    int ordinal = -1;  // -1 is the CPU
    float share = 0;   // of the GPUs' layers; 0 on every GPU leaves that to the planner
    GpuHardware gpu = {};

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
    int least_context = 0;
    int most_context = 0;
    int batch = ModelOptions::automatic;
    int gpu_layers = ModelOptions::automatic;
};

struct StagePlan {
    Budget device;
    int first_layer = 0;
    DeviceShape shape;
    DevicePlan plan;

    [[nodiscard]] bool fits() const { return plan.bytes() <= device.bytes; }
};

struct Placement {
    int context = 0;
    std::vector<StagePlan> stages;  // the first embeds, and the last holds the head

    [[nodiscard]] bool fits() const;
    [[nodiscard]] int gpu_layers() const;
    // Whether the second stage, a GPU, has room to run prompts through the CPU's layers.
    [[nodiscard]] bool lends() const { return stages.size() > 1 && stages[1].shape.borrowed_bytes > 0; }
};

// Where nothing fits, returns the nearest miss, at the least context.
Placement place(const ModelSizes& model, const Budgets& budgets, const PlanRequest& request);

}  // namespace qwenrt
