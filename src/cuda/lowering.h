// Turns ops into launches. It sees the next op, so that on the bf16 tier each kernel writes the next one's operand.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "cuda/attention.h"
#include "cuda/borrowed.h"
#include "cuda/candidate_finder.h"
#include "cuda/cuda_backend.h"
#include "cuda/delta_net.h"
#include "cuda/experts.h"

namespace qwenrt::cuda {

// An op, and the rows that the step and the width that Buffer::heads has by then.
struct RowOp {
    Op op;
    RowCounts rows;
    int heads_width;
};

// Of an op that starts with one.
std::optional<LinearOp> first_product(const Op& op);
// What an op's launches depend on, besides its rows.
std::array<std::uint64_t, 2> identity_of(const Op& op);

// Owns the buffers, the KV cache, the recurrent states and all scratch.
class Lowering {
public:
    Lowering(const DeviceShape& shape, const Rope& rope, const ScratchSizes& sizes, const Options& options,
             const Queue& queue, const Stream& stream, const Step& step);

    // When the stream is idle.
    void begin_step(const Batch& batch);
    void begin_list(std::span<const RowOp> ops);
    // Launches the first op, and looks at the others. A list goes through here from its start, in order.
    void launch(std::span<const RowOp> ops);
    // After a list, or as much of it as will run.
    void end_list();

    [[nodiscard]] float* data(Buffer buffer) const { return buffers_[static_cast<std::size_t>(buffer)].data<float>(); }
    [[nodiscard]] const CandidateFinder& finder() const { return finder_; }
    void copy_page(Page from, Page to) const { attention_.copy_page(from, to); }
    void copy_state(StateSlot from, StateSlot to) const { states_.copy_state(from, to); }

private:
    // Rows that are multiplied together: decode rows and a short prompt, which all take the kernels that keep a decode
    // row's bits; or else decode rows, and then prompt rows.
    struct Span {
        int index;
        int first;
        int rows;
    };

    [[nodiscard]] std::array<Span, 2> spans_of(RowCounts rows) const;
    [[nodiscard]] Route route_of(const LinearOp& op, const Span& span) const;
    [[nodiscard]] NormedOperand operand_of(const LinearOp& op, const Span& span) const;
    [[nodiscard]] NormedOperand next_operand(std::span<const RowOp> ops, Buffer out, const Span& span,
                                             bool may_norm) const;
    template <class Mixer>
    [[nodiscard]] Mixer writing_operand(Mixer mixer, std::span<const RowOp> ops, RowKind kind);

    void launch(const EmbedOp& op, std::span<const RowOp> ops);
    void launch(const LinearOp& op, std::span<const RowOp> ops);
    void launch(const AttentionOp& op, std::span<const RowOp> ops);
    void launch(const DeltaNetOp& op, std::span<const RowOp> ops);
    void launch(const RouterOp& op, std::span<const RowOp> ops);
    void launch(const ExpertsOp& op, std::span<const RowOp> ops);
    void launch(KeepOutputRowsOp op, std::span<const RowOp> ops);
    void multiply(const LinearOp& op, std::span<const RowOp> ops, float* out);
    void multiply(const LinearOp& op, std::span<const RowOp> ops, const Product& product, const Span& span);

    DeviceShape shape_;
    const Queue& queue_;
    const Step& step_;
    std::vector<DeviceMemory> buffers_;
    DeviceMemory work_;
    DeviceMemory residual_operand_;
    DeviceMemory other_operand_;
    Blas blas_;
    PagedAttention attention_;
    RecurrentStates states_;
    PromptProducts prompt_products_;
    TileProducts tile_products_;
    Experts experts_;
    CandidateFinder finder_;
    WeightSupply weights_;
    std::optional<BorrowedCache> borrowed_cache_;

    // What the last op left for this one.
    std::array<bool, 2> has_operand_{};    // by span
    const float* missing_bias_ = nullptr;  // of prompt rows
    std::optional<RouterOp> missing_scores_;
};

}  // namespace qwenrt::cuda
