// The memory that a load may use on each device, given the options.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/model/planning/placement.h"
#include "qwenrt/device.h"
#include "qwenrt/model.h"

namespace qwenrt {

struct DeviceBudgets {
    Budgets budgets;
    std::string note;  // why there is no GPU in `budgets`, or what became of one
};

// `options` with its automatic device, instruction set and threads decided. Throws for a value out of range.
ModelOptions resolve_options(ModelOptions options);

// For resolved options. With `may_be_hypothetical`, max_gpu_bytes describes GPUs where the machine has none to use.
DeviceBudgets find_budgets(const ModelOptions& options, bool may_be_hypothetical);

// The GPUs' part of that, from what list_devices() says of them. Real ones get no hardware.
DeviceBudgets budget_gpus(const std::vector<DeviceInfo>& gpus, const ModelOptions& options, bool may_be_hypothetical);

void set_hardware(Budget& budget, const GpuHardware& gpu);

}  // namespace qwenrt
