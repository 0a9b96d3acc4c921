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
    routing,       // see RouterResults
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

// residual -> routing: what every row needs of a layer's experts, whichever it chooses.
//   scores = router * norm(row)
//   shared = down * swiglu(gate_up * norm(row)), with a score of its own
struct RouterOp {
    struct SharedExpert {
        const Linear* router = nullptr;  // of one row
        const Linear* gate_up = nullptr;
        const Linear* down = nullptr;
    };

    // Routers are F32. They have the same norm as every `gate_up`, also the ExpertsOp's. A `down` stores.
    const Linear* router;
    SharedExpert shared = {};  // optional
};

// routing -> residual: adds to each row the feed-forward networks that the RouterOp before it scored best.
//   p = softmax(scores), of which the ExpertShape::used largest are kept; in a tie, that of the lower index
//   row += the sum of p[e] * down[e] * swiglu(gate_up[e] * norm(row)), from the largest p down
//   row += sigmoid(its score) * shared
struct ExpertsOp {
    // The experts' matrices are stacked, and have no column order.
    const Linear* gate_up;
    const Linear* down;
    bool normalizes = false;  // whether the kept p are divided by their sum
};

// Moves the outputs' rows of residual and heads to the front. The rest of the step runs on those alone.
struct KeepOutputRowsOp {};

using Op = std::variant<EmbedOp, LinearOp, AttentionOp, DeltaNetOp, RouterOp, ExpertsOp, KeepOutputRowsOp>;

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
