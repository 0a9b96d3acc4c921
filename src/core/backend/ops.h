// A step's operations, as data. A backend sees the whole list, so one kernel can prepare the next one's input.
#pragma once

#include <variant>

#include "core/backend/host_cache.h"
#include "core/backend/recurrent_state.h"

namespace qwenrt {

class Linear;
class AttentionWeights;
class DeltaNetWeights;

// An executor's float32 matrices, one row per token. Those between `residual` and `logits` are passing results: once
// the very next op of the list has taken one as its input, it may hold anything.
enum class Buffer {
    residual,      // [width]
    qkv,           // a mixer's inputs: [gates if any, queries, keys, values], or as in DeltaNetShape
    heads,         // its outputs: [query_width] or [value_width]
    intermediate,  // [feed_forward]
    logits,        // [vocabulary_rows], at most max_outputs rows
};

// residual = the tokens' rows of `table`, whose norm is ignored: a tied head serves as it is.
struct EmbedOp {
    const Linear* table;
};

struct LinearOp {
    Buffer in;
    const Linear* weights;
    Buffer out;
};

// qkv -> heads: QK-norm and RoPE, the cache write, then causal attention over the cache, times the sigmoid of any
// gates. `layer` counts the device's layers of this kind, and always comes with the same weights.
struct AttentionOp {
    int layer;
    const AttentionWeights* weights;
    HostCache borrowed_cache = {};  // on a GPU, for a layer of the CPU's; prompt rows only
    bool only_caches = false;       // ends after the cache write; prompt rows only, and no borrowed cache
};

// qkv -> heads: Gated DeltaNet, position by position from Segment::state. `layer` is as for attention.
//   q, k, v = silu(each channel's convolution over this row and the three before it, which are zero before the start)
//   q, k    = each head over sqrt(its sum of squares + 1e-6); q also over sqrt(head_size)
//   S      *= exp(decay_rate * softplus(a + decay_bias))
//   S      += k * (sigmoid(b) * (v - S'k))'
//   head    = RMSNorm(S'q) * silu(z)
struct DeltaNetOp {
    int layer;
    const DeltaNetWeights* weights;
    HostStates borrowed_states = {};  // on a GPU, for a layer of the CPU's; prompt rows only
};

// Adds to each row of the residual the feed-forward networks that a router picks for it:
//   p = softmax(router * norm(row)), of which the ExpertShape::used largest are kept; in a tie, that of the lower index
//   row += the sum of p[e] * down[e] * swiglu(gate_up[e] * norm(row)), from the largest p down
struct ExpertsOp {
    // `router` is F32. All routers and `gate_up`s have the same norm. `down` stores.
    struct Networks {
        const Linear* router = nullptr;
        const Linear* gate_up = nullptr;
        const Linear* down = nullptr;
    };

    Networks routed;          // the experts' matrices are stacked, and have no column order
    Networks shared = {};     // optional: one more expert for every row, whose p is the sigmoid of a router of one row
    bool normalizes = false;  // whether the kept p are divided by their sum
};

// Moves the outputs' rows of residual and heads to the front. The rest of the step runs on those alone.
struct KeepOutputRowsOp {};

using Op = std::variant<EmbedOp, LinearOp, AttentionOp, DeltaNetOp, ExpertsOp, KeepOutputRowsOp>;

inline bool starts_layer(const Op& op) {
    const auto* linear = std::get_if<LinearOp>(&op);
    return linear != nullptr && linear->out == Buffer::qkv;
}

// Follows a list of ops as it runs. This one lets it run to its end.
class StepMonitor {
public:
    virtual ~StepMonitor() = default;

    // Asked before each layer. A GPU asks only once for a step of decode rows, and may be two layers behind.
    virtual bool stop_requested() { return false; }
    // Called by a backend that finishes each op before it looks at the next.
    virtual void finished(const Op& /*op*/) {}
};

}  // namespace qwenrt
