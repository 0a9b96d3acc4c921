#include "core/model/mtp_block.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace qwenrt {
namespace {

// RMSNorm of each row.
void append_normed(std::span<const float> rows, const std::vector<float>& weights, float epsilon,
                   std::vector<float>& normed) {
    const std::size_t width = weights.size();
    for (; !rows.empty(); rows = rows.subspan(width)) {
        const std::span<const float> row = rows.first(width);
        const float squares = std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0F);
        const float scale = 1 / std::sqrt(squares / static_cast<float>(width) + epsilon);
        normed.resize(normed.size() + width);
        std::ranges::transform(row, weights, std::span(normed).last(width).begin(),
                               [&](float value, float weight) { return value * scale * weight; });
    }
}

}  // namespace

MtpBlock::MtpBlock(const Network& network, Transformer& transformer)
    : mtp_(*network.mtp), transformer_(transformer), embedding_(network.blocks.front()) {
    for (const bool short_head : {false, true}) {
        std::vector<Block> blocks = mtp_.blocks;
        blocks.push_back({network.blocks.back().device,
                          {LinearOp{Buffer::residual, short_head ? mtp_.short_head : mtp_.head, Buffer::logits}}});
        predicting_[short_head ? 1 : 0] = join_stages(blocks);
    }
    // The input's product and the attention are on one device.
    filling_ = {predicting_.front().front()};
    std::vector<Op>& ops = filling_.front().ops;
    const auto attention =
        std::ranges::find_if(ops, [](const Op& op) { return std::holds_alternative<AttentionOp>(op); });
    std::get<AttentionOp>(*attention).only_caches = true;
    ops.erase(attention + 1, ops.end());
}

void MtpBlock::append_model_outputs(std::span<const float> residual, std::vector<float>& outputs) const {
    append_normed(residual, mtp_.model_norm, mtp_.norm_epsilon, outputs);
}

void MtpBlock::append_own_outputs(std::span<const float> residual, std::vector<float>& outputs) const {
    append_normed(residual, mtp_.final_norm, mtp_.norm_epsilon, outputs);
}

void MtpBlock::fill(const Batch& batch, std::span<const float> outputs) { run(filling_, batch, outputs); }

std::span<const RowResult> MtpBlock::predict(const Batch& batch, std::span<const float> outputs, bool short_head) {
    run(predicting_[short_head ? 1 : 0], batch, outputs);
    return transformer_.results();
}

void MtpBlock::run(std::span<const Block> stages, const Batch& batch, std::span<const float> outputs) {
    const std::size_t width = mtp_.final_norm.size();
    const std::span<const float> embeddings = transformer_.run_alone(embedding_, batch);
    joined_.clear();
    for (std::size_t first = 0; first < outputs.size(); first += width) {
        append_normed(embeddings.subspan(first, width), mtp_.embedding_norm, mtp_.norm_epsilon, joined_);
        append_normed(outputs.subspan(first, width), mtp_.hidden_norm, mtp_.norm_epsilon, joined_);
    }
    transformer_.forward_from(joined_, stages, batch);
}

}  // namespace qwenrt
