// What Model::load hands to engines.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "core/backend/backend.h"
#include "qwenrt/model.h"
#include "tokenizer/text_model.h"

namespace qwenrt {

struct LayerWeights {
    std::unique_ptr<Linear> qkv;  // norm before, bias after
    std::unique_ptr<AttentionWeights> attention;
    std::unique_ptr<Linear> output;   // adds into the residual
    std::unique_ptr<Linear> gate_up;  // norm before, SwiGLU after
    std::unique_ptr<Linear> down;     // adds into the residual
};

// A backend and a range of layers. Only the residual crosses from one stage to the next.
struct Stage {
    DeviceShape shape;
    bool on_gpu = false;
    std::unique_ptr<Backend> backend;
    std::shared_ptr<const Linear> embedding;  // in the first stage; the head itself when tied on one device
    std::vector<LayerWeights> layers;
    std::shared_ptr<const Linear> head;  // in the last stage; norm before
    // The CPU's layers as the next stage's GPU borrows them, for steps with at least this many prompt rows.
    std::vector<LayerWeights> lent_layers;
    int least_lent_rows = 0;
};

struct Model::Impl {
    ModelInfo info;
    Plan plan;
    TextModel text;
    std::vector<Stage> stages;  // all with the same `pages` and `max_rows`
    int threads = 1;
    // The share of a decode step's time that a drafted row adds. When empty, each engine measures it.
    std::optional<double> draft_row_cost;
};

}  // namespace qwenrt
