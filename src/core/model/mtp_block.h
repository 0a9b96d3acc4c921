// Runs a model's block for multi-token prediction (MTP), on the model's own executors and in its own pages.
//
// The block's row at position p is made from the model's output at p - 1 and from token p, and predicts token p + 1. So
// its keys and values depend on no later token, and come with a cached prefix as every other layer's do.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "core/model/transformer.h"

namespace qwenrt {

class MtpBlock {
public:
    // The network has such a block, and the transformer is its own. Both outlive this.
    MtpBlock(const Network& network, Transformer& transformer);

    // These turn rows of the residual, of the model or of this block, into outputs: rows after the final norm.
    void append_model_outputs(std::span<const float> residual, std::vector<float>& outputs) const;
    void append_own_outputs(std::span<const float> residual, std::vector<float>& outputs) const;

    // `outputs` has the one before each of the batch's rows. Only caches their keys and values.
    void fill(const Batch& batch, std::span<const float> outputs);
    // Also answers the batch's queries, with the whole head or with its first Mtp::short_head_rows.
    std::span<const RowResult> predict(const Batch& batch, std::span<const float> outputs, bool short_head);

private:
    void run(std::span<const Block> stages, const Batch& batch, std::span<const float> outputs);

    const Mtp& mtp_;
    Transformer& transformer_;
    Block embedding_;
    std::vector<Block> filling_;
    std::array<std::vector<Block>, 2> predicting_;  // by `short_head`
    std::vector<float> joined_;                     // [rows, 2 * width]
};

}  // namespace qwenrt
