// The model as a flat list of blocks, which read the residual and add to it. Nothing is loaded yet.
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

// What becomes a RouterOp. Its products name no buffers, and nor do those of the experts.
struct RouterSpec {
    struct SharedExpert {
        LinearSpec router, gate_up, down;
    };

    LinearSpec router;
    std::optional<SharedExpert> shared = {};
};

// What becomes an ExpertsOp.
struct ExpertsSpec {
    LinearSpec gate_up, down;
};

using OpSpec = std::variant<LinearSpec, AttentionSpec, DeltaNetSpec, RouterSpec, ExpertsSpec, KeepOutputRowsOp>;

// A layer is a mixer, which carries information between positions, and a feed-forward block or a router and its
// experts.
enum class BlockKind { embedding, mixer, feed_forward, router, experts, head };

struct BlockSpec {
    BlockKind kind;
    int layer;  // the embedding counts to the first, and the head to the last
    std::vector<OpSpec> ops;
    bool is_mtp = false;                  // of the layer after the last, which only drafts tokens
    std::vector<Weight> host_norms = {};  // that MtpBlock applies itself

    // All products, of whichever op.
    [[nodiscard]] std::vector<LinearSpec*> linears();
    [[nodiscard]] std::vector<const LinearSpec*> linears() const;
    // Each once, in the order of their first use. The experts' norm counts to their router's block.
    [[nodiscard]] std::vector<const Weight*> weights() const;
};

using FindWeight = std::function<Weight(Role role, int layer, bool has_bias)>;

// The embedding comes first and the head last, after any blocks of MTP. A tied head has the embedding's matrix.
std::vector<BlockSpec> list_blocks(const Config& config, const FindWeight& find);

}  // namespace qwenrt
