// Moves the weights from their files onto the planned devices.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "core/model/loaded_model.h"
#include "core/model/planning/placement.h"
#include "core/model/weights/weights.h"

namespace qwenrt {

// For one attempt at one placement. Reports progress, and throws cancelled on request.
class BlockLoader {
public:
    BlockLoader(std::string item, const Config& config, const Weights& weights, const ModelOptions& options,
                const Placement& placement);

    // Each device once, in any order.
    void load_device(int index);
    // After them, for a placement that streams prompts.
    void set_up_streaming();
    Network finish();

private:
    Op load_op(LoadedDevice& device, BlockKind kind, const LinearSpec& spec);
    Op load_op(LoadedDevice& device, BlockKind kind, const AttentionSpec& spec);
    Op load_op(LoadedDevice& device, BlockKind kind, const DeltaNetSpec& spec) const;
    Op load_op(LoadedDevice& device, BlockKind kind, const RouterSpec& spec);
    Op load_op(LoadedDevice& device, BlockKind kind, const ExpertsSpec& spec);
    static Op load_op(LoadedDevice& /*device*/, BlockKind /*kind*/, KeepOutputRowsOp op) { return op; }
    const Linear* load_linear(LoadedDevice& device, const LinearSpec& spec);
    void load_mtp_head(LoadedDevice& device);
    void report() const;

    std::string item_;
    const Config& config_;
    const Weights& weights_;
    const ModelOptions& options_;
    const Placement& placement_;
    Rope rope_;
    Network network_;
    bool head_embeds_;  // tied, and on the embedding's device
    std::uint64_t done_bytes_ = 0;
    std::uint64_t total_bytes_ = 0;
};

void throw_if_cancelled(const std::stop_token& stop);

}  // namespace qwenrt
