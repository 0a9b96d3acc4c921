// The model as a flat list of blocks, each of which reads the residual and adds to it. Nothing is loaded yet.
#pragma once

#include <functional>
#include <optional>
#include <variant>
#include <vector>

#include "core/backend/backend.h"
#include "core/model/config/config.h"
#include "core/model/weights/tensor_table.h"

namespace qwenrt {

// A vector is a matrix of one column.
struct Weight {
    Role role;
    MatrixSource source;
    std::optional<MatrixSource> bias = {};
};

// What becomes a LinearOp; in the embedding's block, an EmbedOp.
struct LinearSpec {
    Buffer in = Buffer::residual;
    std::optional<Weight> norm = {};
    std::vector<Weight> parts;  // all with a bias, or none; backends get them through backend_parts()
    Epilogue epilogue = Epilogue::store;
    Buffer out = Buffer::residual;
};

// What becomes an AttentionOp.
struct AttentionSpec {
    std::optional<Weight> query_norm, key_norm;
    std::optional<MatrixSource> key_bias;
};

// What becomes a DeltaNetOp.
struct DeltaNetSpec {
    Weight convolution, decay_rate, decay_bias, norm;
};

// What becomes an ExpertsOp. The op has buffers of its own, so its products name none.
struct ExpertsSpec {
    struct Networks {
        LinearSpec router, gate_up, down;
    };

    Networks routed;
    std::optional<Networks> shared = {};
};

using OpSpec = std::variant<LinearSpec, AttentionSpec, DeltaNetSpec, ExpertsSpec, KeepOutputRowsOp>;

// A layer is a mixer, which carries information between positions, and a feed-forward block.
enum class BlockKind { embedding, mixer, feed_forward, head };

struct BlockSpec {
    BlockKind kind;
    int layer;  // the embedding counts to the first, and the head to the last
    std::vector<OpSpec> ops;
    bool is_mtp = false;                  // of the layer after the last, which only drafts tokens
    std::vector<Weight> host_norms = {};  // that MtpBlock applies itself

    [[nodiscard]] bool has_experts() const { return std::holds_alternative<ExpertsSpec>(ops.front()); }
    // All products, of whichever op.
    [[nodiscard]] std::vector<LinearSpec*> linears();
    [[nodiscard]] std::vector<const LinearSpec*> linears() const;
    // Each once, in the order of their first use.
    [[nodiscard]] std::vector<const Weight*> weights() const;
};

using FindWeight = std::function<Weight(Role role, int layer, bool has_bias)>;

// The embedding comes first and the head last, after any blocks of MTP. A tied head has the embedding's matrix.
std::vector<BlockSpec> list_blocks(const Config& config, const FindWeight& find);

}  // namespace qwenrt
