// A model's hyperparameters, from GGUF metadata or config.json.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/backend/backend.h"
#include "core/formats/adapter.h"
#include "core/formats/checkpoint.h"
#include "core/formats/packed_weights.h"
#include "core/formats/pooling.h"
#include "core/model/config/architecture.h"
#include "core/model/config/rope.h"

namespace qwenrt {

// Float32 holds every position up to here.
inline constexpr int max_context = 1 << 24;
inline constexpr int max_heads = 1024;

enum class WindowKind { sliding, dual_chunk };

// Up to this context, a kind of attention that qwenrt lacks gives the same results as full attention.
struct AttentionWindow {
    int tokens = 0;
    std::string key;  // the setting that asks for it
    WindowKind kind = WindowKind::sliding;
};

struct Config {
    const Architecture* architecture = nullptr;
    DeviceShape shape;               // of the whole model; pages, max_rows and max_outputs are left to the planner
    std::vector<bool> is_recurrent;  // by layer: whether it has DeltaNet in place of attention
    int mtp_layers = 0;              // that the files may hold after the last one, for predicting further tokens
    bool uses_mtp = false;           // the first of them
    std::string mtp_note;            // why not, if it was wanted
    int trained_context = 0;
    std::optional<AttentionWindow> window;
    float norm_epsilon = 0;
    RopeConfig rope;
    int rotary_size = 0;  // how many of a head's first dimensions RoPE turns
    bool qkv_bias = false;
    bool output_bias = false;
    bool tied_head = false;
    bool unties_head = false;  // the files tie it to the embedding, but adapters make the two differ
    bool has_head = true;      // if not, the embedding stands in as a tied one, and never runs
    Pooling pooling;
    bool normalizes_experts = false;  // as in ExpertsOp
    std::optional<Packing> packing;
    std::vector<std::shared_ptr<const Adapter>> adapters;
    std::vector<std::string> warnings;
};

// A required length of rows, which must be whole chunks.
int read_width(const Settings& settings, const std::string& key);

// Throws unsupported for a setting that would change the arithmetic in a way that qwenrt lacks.
Config read_config(const Checkpoint& checkpoint);
// The model as it is to run.
Config read_config(const Checkpoint& checkpoint, const ModelOptions& options);

}  // namespace qwenrt
