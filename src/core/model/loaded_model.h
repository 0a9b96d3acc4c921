// What Model::load hands to engines.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "core/backend/backend.h"
#include "core/model/readout.h"
#include "qwenrt/model.h"
#include "tokenizer/text_model.h"

namespace qwenrt {

// What ops point to.
struct OpWeights {
    std::vector<std::unique_ptr<Linear>> linears;
    std::vector<std::unique_ptr<AttentionWeights>> attentions;
    std::vector<std::unique_ptr<DeltaNetWeights>> delta_nets;
};

struct LoadedDevice {
    DeviceShape shape;
    bool is_gpu = false;
    std::unique_ptr<Backend> backend;
    OpWeights weights;
};

// Only StageRows cross from one block to the next.
struct Block {
    int device = 0;
    std::vector<Op> ops;
    bool is_borrowed = false;  // from the CPU
};

// The model's leading blocks as a step's prompt rows take them, if it has at least `least_rows`: the second device, a
// GPU, borrows the CPU's. They end with a stage of the CPU.
struct StreamedBlocks {
    OpWeights weights;
    std::vector<Block> blocks;
    int least_rows = 0;
};

// The layer for multi-token prediction. See mtp_block.h.
struct Mtp {
    std::vector<Block> blocks;
    // The model's head under `final_norm`: all of it, and its first rows.
    const Linear* head = nullptr;
    const Linear* short_head = nullptr;
    int short_head_rows = 0;
    double head_share = 0;  // of the bytes that a decode step reads
    // RMSNorm's weights [width]. `model_norm` is the model's own final one.
    std::vector<float> embedding_norm, hidden_norm, final_norm, model_norm;
    float norm_epsilon = 0;
};

struct Network {
    std::vector<LoadedDevice> devices;  // all with the same `pages` and `max_rows`
    std::vector<Block> blocks;
    std::optional<StreamedBlocks> streamed;
    std::optional<Mtp> mtp = {};

    [[nodiscard]] const DeviceShape& head_shape() const { return devices[blocks.back().device].shape; }
    [[nodiscard]] bool uses_gpu() const { return std::ranges::any_of(devices, &LoadedDevice::is_gpu); }
};

// Shares of a plain decode step's time.
struct DraftCosts {
    double row = 0.15;       // of the step itself, for a draft token
    double pass = 0;         // of the draft model or the MTP block
    double backlog_row = 0;  // of a draft model, for a token that it has yet to read
    bool are_fixed = false;  // or else each engine starts from them, and measures its own
};

struct Model::Impl {
    ModelInfo info;
    Plan plan;
    TextModel text;
    Network network;
    Readout readout;
    int threads = 1;
    bool cache_limits_context = false;  // by a size that was asked for
    std::shared_ptr<const Impl> draft_model = {};
    DraftCosts draft_costs = {};

    [[nodiscard]] bool uses_gpu() const { return network.uses_gpu() || (draft_model && draft_model->uses_gpu()); }
};

}  // namespace qwenrt
