// Moves the weights from their files into the planned stages.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/model/loaded_model.h"
#include "core/model/planner.h"
#include "core/model/weights.h"

namespace qwenrt {

// For one attempt at one placement. Reports progress, and throws cancelled on request.
class StageLoader {
public:
    StageLoader(std::string item, const Config& config, const Weights& weights, const ModelOptions& options,
                const Placement& placement);

    Stage load(int index);
    // For a placement that lends.
    void lend(Stage& cpu, Backend& gpu) const;

private:
    std::unique_ptr<Linear> load_linear(Backend& backend, const LinearTensors& tensors);
    [[nodiscard]] AttentionSource attention_source(const LayerTensors& layer, const DeviceShape& shape) const;
    void report() const;

    std::string item_;
    const Config& config_;
    const Weights& weights_;
    const ModelOptions& options_;
    const Placement& placement_;
    Rope rope_;
    bool head_embeds_;
    std::uint64_t done_bytes_ = 0;
    std::uint64_t total_bytes_ = 0;
};

void throw_if_cancelled(const std::stop_token& stop);

}  // namespace qwenrt
