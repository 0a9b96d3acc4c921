#include "cpu/executor.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/backend/buffer_sizes.h"
#include "core/backend/candidates.h"
#include "cpu/attention_runner.h"
#include "cpu/delta_net_runner.h"
#include "cpu/experts_runner.h"
#include "cpu/linear_runner.h"

namespace qwenrt::cpu {
namespace {

bool only_embeds(const DeviceShape& shape) {
    return shape.mixers() + shape.feed_forward + shape.experts.count + shape.max_outputs == 0;
}

class CpuExecutor final : public Executor {
public:
    CpuExecutor(const DeviceShape& shape, const Rope& rope, const Kernels& kernels, std::shared_ptr<ThreadPool> pool)
        : shape_(shape),
          kernels_(kernels),
          widths_(shape),
          shared_pool_(std::move(pool)),
          pool_(*shared_pool_),
          linear_(shape, kernels, pool_),
          attention_(shape, rope, kernels, pool_),
          delta_net_(shape, kernels, pool_),
          experts_(shape, kernels, pool_, linear_) {
        for (const Buffer buffer : all_buffers) {
            buffers_[static_cast<std::size_t>(buffer)] = Pages(buffer_bytes(shape, buffer));
        }
    }

    void begin_step(const Batch& batch) override {
        batch_ = &batch;
        rows_ = batch.rows();
        widths_ = BufferWidths(shape_);
        attention_.begin_step(batch);
    }

    void write(Buffer buffer, std::span<const float> values) override {
        if (buffer != Buffer::intermediate) rows_ = static_cast<int>(values.size() / widths_[buffer]);
        std::ranges::copy(values, row(buffer, 0));
    }

    bool run(std::span<const Op> ops, StepMonitor& monitor) override {
        for (const Op& op : ops) {
            later_ops_ = {&op + 1, ops.data() + ops.size()};
            if (starts_layer(op) && monitor.stop_requested()) return false;
            widths_.follow(op);
            std::visit([this](const auto& each) { apply(each); }, op);
            monitor.finished(op);
        }
        return true;
    }

    std::span<const float> read(Buffer buffer) override { return {row(buffer, 0), row(buffer, rows_)}; }

    StageRows read_routed() override { return {read(Buffer::residual), read(Buffer::routing)}; }

    std::span<const RowResult> results() override {
        results_.resize(batch_->outputs.size());
        pool_.run(static_cast<int>(results_.size()), [&](int output, int /*thread*/) {
            const auto own_row = [&](Buffer buffer) { return std::span(row(buffer, output), widths_[buffer]); };
            const RowQuery& query = batch_->outputs[output].query;
            results_[output] = answer_query(query, query.needs_head() ? own_row(Buffer::logits) : std::span<float>(),
                                            own_row(Buffer::residual));
        });
        return results_;
    }

    void copy_page(Page from, Page to) override { attention_.copy_page(from, to); }
    void copy_state(StateSlot from, StateSlot to) override { delta_net_.copy_state(from, to); }
    [[nodiscard]] HostCache host_cache() const override { return attention_.host_cache(); }
    [[nodiscard]] HostStates host_states() const override { return delta_net_.host_states(); }

    [[nodiscard]] const std::shared_ptr<ThreadPool>& pool() const { return shared_pool_; }

private:
    void apply(const EmbedOp& op) {
        const StripMatrix& matrix = static_cast<const HostLinear&>(*op.table).parts.front();
        pool_.run(rows_, [&](int index, int /*thread*/) {
            const Token token = batch_->tokens[index];
            kernels_.product(matrix.shape.type)
                .read_row(matrix.strip(token / strip_rows), shape_.width, token % strip_rows,
                          row(Buffer::residual, index));
        });
    }

    void apply(const LinearOp& op) {
        linear_.run(row(op.in, 0), rows_, static_cast<const HostLinear&>(*op.weights), row(op.out, 0),
                    product_after(op));
    }

    [[nodiscard]] NextProduct product_after(const LinearOp& op) const {
        for (const Op& later : later_ops_) {
            // Experts would push its weights out of the cache again.
            if (std::holds_alternative<RouterOp>(later)) break;
            if (const auto* next = std::get_if<LinearOp>(&later)) {
                const bool takes_outputs =
                    &later == later_ops_.data() && op.out == Buffer::intermediate && next->in == op.out;
                return {static_cast<const HostLinear*>(next->weights), takes_outputs};
            }
        }
        return {};
    }

    void apply(const AttentionOp& op) {
        const AttentionSource& weights = static_cast<const HostAttention&>(*op.weights).source;
        attention_.run({op.layer, weights, row(Buffer::qkv, 0), row(Buffer::heads, 0), op.only_caches});
    }

    void apply(const DeltaNetOp& op) {
        const DeltaNetSource& weights = static_cast<const HostDeltaNet&>(*op.weights).source;
        delta_net_.run(*batch_, op.layer, weights, row(Buffer::qkv, 0), row(Buffer::heads, 0));
    }

    void apply(const RouterOp& op) {
        experts_.run(op, rows_, row(Buffer::residual, 0), row(Buffer::intermediate, 0), routed());
    }

    void apply(const ExpertsOp& op) { experts_.run(op, rows_, row(Buffer::residual, 0), routed()); }

    void apply(KeepOutputRowsOp /*op*/) {
        rows_ = static_cast<int>(batch_->outputs.size());
        for (const Buffer buffer : {Buffer::residual, Buffer::heads}) {
            for (int kept = 0; kept < rows_; ++kept) {
                std::memmove(row(buffer, kept), row(buffer, batch_->outputs[kept].row),
                             sizeof(float) * widths_[buffer]);
            }
        }
    }

    [[nodiscard]] RouterResults routed() const { return {shape_, rows_, row(Buffer::routing, 0)}; }

    [[nodiscard]] float* row(Buffer buffer, int index) const {
        return buffers_[static_cast<std::size_t>(buffer)].as<float>() +
               static_cast<std::size_t>(index) * widths_[buffer];
    }

    const DeviceShape& shape_;
    const Kernels& kernels_;
    BufferWidths widths_;
    std::shared_ptr<ThreadPool> shared_pool_;
    ThreadPool& pool_;
    LinearRunner linear_;
    AttentionRunner attention_;
    DeltaNetRunner delta_net_;
    ExpertsRunner experts_;
    std::array<Pages, all_buffers.size()> buffers_;
    const Batch* batch_ = nullptr;
    std::span<const Op> later_ops_;
    int rows_ = 0;
    std::vector<RowResult> results_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(const DeviceShape& shape, const Rope& rope, const Kernels& kernels, int threads,
                                        Executor* neighbour) {
    // Embedding is too little work for workers, which would spin while a GPU runs.
    if (only_embeds(shape)) threads = 1;
    const auto* lender = dynamic_cast<const CpuExecutor*>(neighbour);
    const bool borrows = lender != nullptr && lender->pool()->threads() == threads;
    return std::make_unique<CpuExecutor>(shape, rope, kernels,
                                         borrows ? lender->pool() : std::make_shared<ThreadPool>(threads));
}

std::uint64_t executor_scratch_bytes(const DeviceShape& shape) {
    if (only_embeds(shape)) return buffer_bytes(shape, Buffer::residual);
    std::uint64_t bytes = LinearRunner::scratch_bytes(shape) + AttentionRunner::scratch_bytes(shape) +
                          ExpertsRunner::scratch_bytes(shape);
    for (const Buffer buffer : all_buffers) bytes += buffer_bytes(shape, buffer);
    return bytes;
}

}  // namespace qwenrt::cpu
