// In a step of decode rows alone, each list of ops is one graph, from the uploads to the candidates: the graph that was
// recorded when the same list first came up. A step with prompt rows launches op by op, a layer ahead of the GPU.
#include "cuda/executor.h"

#include <algorithm>

#include "core/backend/buffer_sizes.h"
#include "core/base/fail.h"
#include "cuda/graph.h"
#include "cuda/lowering.h"

namespace qwenrt::cuda {
namespace {

bool borrows(const Op& op) {
    const std::optional<LinearOp> first = first_product(op);
    return first && on_device(first->weights).borrowed != nullptr;
}

class CudaExecutor final : public Executor {
public:
    CudaExecutor(const DeviceShape& shape, const Rope& rope, const Hardware& hardware, const Options& options,
                 const ScratchSizes& sizes)
        : shape_(shape),
          widths_(shape),
          use_graphs_(options.graphs),
          queue_{hardware, stream_.get()},
          step_(shape, hardware, sizes),
          residual_(sizes.residual),
          routing_(sizes.routing),
          lowering_(shape, rope, sizes, options, queue_, stream_, step_),
          graphs_(shape.stages) {}

    // An abandoned step may still be running.
    ~CudaExecutor() override {
        const DeviceScope scope(ordinal());
        ignore(cudaStreamSynchronize(stream_.get()));
    }

    void begin_step(const Batch& batch) override {
        if (batch.rows() > shape_.max_rows) {
            fail(ErrorCode::invalid_argument, "a step has {} rows, and the limit is {}", batch.rows(), shape_.max_rows);
        }
        wait();
        batch_ = &batch;
        rows_ = {.all = batch.rows()};
        for (const Segment& segment : batch.segments)
            rows_.decode += segment.kind == RowKind::decode ? segment.rows : 0;
        step_rows_ = rows_;
        widths_ = BufferWidths(shape_);
        step_.begin(batch);
        lowering_.begin_step(batch);
        waiting_ = {.table_bytes = step_.upload_bytes()};
        has_logits_ = false;
    }

    void write(Buffer buffer, std::span<const float> values) override {
        if (buffer != Buffer::intermediate && std::ssize(values) / widths_[buffer] < rows_.all) keep_output_rows();
        check_rows(buffer);
        has_logits_ = has_logits_ || buffer == Buffer::logits;
        if (buffer == Buffer::residual) {
            wait();
            std::ranges::copy(values, residual_.data<float>());
            waiting_.residual_bytes = values.size_bytes();
        } else {
            const DeviceScope scope(ordinal());
            stream_.upload(lowering_.data(buffer), values);
            // Another GPU's executor has pinned them, so the copy would outlast this call.
            if (buffer == Buffer::routing) stream_.wait();
        }
    }

    bool run(std::span<const Op> ops, StepMonitor& monitor) override {
        const DeviceScope scope(ordinal());
        count_rows(ops);
        const bool decodes = step_rows_.decode == step_rows_.all;
        const bool is_short = queue_.hardware.tier == Tier::bf16 && step_rows_.all <= most_batch_rows(queue_.hardware);
        // A kernel that starts early reads its weights early, which borrowed ones do not allow.
        const bool is_resident = std::ranges::none_of(ops, borrows);
        overlaps_ = queue_.hardware.dependent_launch && (decodes || is_short) && is_resident;
        is_idle_ = false;
        const bool completed = decodes && is_resident && use_graphs_
                                   ? replay(monitor)
                                   : launch_list(monitor, step_rows_.all > max_tile_tokens);
        waiting_ = {};
        return completed;
    }

    std::span<const float> read(Buffer buffer) override {
        check_rows(buffer);
        const DeviceScope scope(ordinal());
        const std::size_t count = static_cast<std::size_t>(rows_.all) * widths_[buffer];
        if (buffer != Buffer::residual) host_values_.resize(count);
        const std::span values(buffer == Buffer::residual ? residual_.data<float>() : host_values_.data(), count);
        is_idle_ = false;
        upload();
        waiting_ = {};
        stream_.download(values, lowering_.data(buffer));
        wait();
        return values;
    }

    StageRows read_routed() override {
        const DeviceScope scope(ordinal());
        const std::span routing(routing_.data<float>(), std::size_t{1} * rows_.all * widths_[Buffer::routing]);
        stream_.download(routing, lowering_.data(Buffer::routing));
        return {read(Buffer::residual), routing};
    }

    std::span<const RowResult> results() override {
        results_.assign(outputs(), {});
        if (has_masks()) search_with_masks();
        download_rows(Buffer::logits, &RowQuery::logits, host_values_, &RowResult::logits);
        download_rows(Buffer::residual, &RowQuery::hidden, host_hidden_, &RowResult::hidden);
        wait();
        for (int output = 0; output < outputs(); ++output)
            results_[output].candidates = lowering_.finder().result(output, batch_->outputs[output].query.top_k);
        return results_;
    }

    void wait() override {
        if (is_idle_) return;
        const DeviceScope scope(ordinal());
        stream_.wait();
        is_idle_ = true;
    }

    void copy_page(Page from, Page to) override {
        const DeviceScope scope(ordinal());
        lowering_.copy_page(from, to);
    }

    void copy_state(StateSlot from, StateSlot to) override {
        const DeviceScope scope(ordinal());
        lowering_.copy_state(from, to);
    }

private:
    // What is in pinned memory and not yet on its way.
    struct Uploads {
        std::size_t table_bytes = 0;
        std::size_t residual_bytes = 0;
    };

    [[nodiscard]] int ordinal() const { return queue_.hardware.ordinal; }
    [[nodiscard]] int outputs() const { return static_cast<int>(batch_->outputs.size()); }

    [[nodiscard]] bool has_masks() const {
        return std::ranges::any_of(batch_->outputs, [](const Output& output) {
            return output.query.top_k > 0 && !output.query.allowed.empty();
        });
    }

    // Whether the search is part of the list. Masks are not ready until the results are asked for.
    [[nodiscard]] bool searches() const {
        return has_logits_ && !has_masks() &&
               std::ranges::any_of(batch_->outputs, [](const Output& output) { return output.query.top_k > 0; });
    }

    void search() const {
        lowering_.finder().search(queue_, step_.tables(), outputs(), lowering_.data(Buffer::logits),
                                  widths_[Buffer::logits]);
    }

    void search_with_masks() {
        const DeviceScope scope(ordinal());
        is_idle_ = false;
        queue_.overlap = false;
        lowering_.finder().upload_masks(stream_, batch_->outputs);
        search();
    }

    void check_rows(Buffer buffer) const {
        if (buffer == Buffer::logits && rows_.all > shape_.max_outputs) {
            fail(ErrorCode::invalid_argument, "{} rows want logits, and the limit is {}", rows_.all,
                 shape_.max_outputs);
        }
    }

    void keep_output_rows() {
        const auto is_decode = [&](const Output& output) { return output.row < rows_.decode; };
        rows_ = {static_cast<int>(std::ranges::count_if(batch_->outputs, is_decode)), outputs()};
    }

    // Fills `list_` with the ops that have anything to do.
    void count_rows(std::span<const Op> ops) {
        list_.clear();
        for (const Op& op : ops) {
            widths_.follow(op);
            if (std::holds_alternative<KeepOutputRowsOp>(op)) {
                if (outputs() == rows_.all) continue;
                keep_output_rows();
            } else if (const auto* linear = std::get_if<LinearOp>(&op)) {
                check_rows(linear->out);
                has_logits_ = has_logits_ || linear->out == Buffer::logits;
            }
            if (rows_.all > 0) list_.push_back({op, rows_, widths_[Buffer::heads]});
        }
    }

    void upload() const {
        if (waiting_.table_bytes > 0) step_.upload(stream_);
        stream_.copy(lowering_.data(Buffer::residual), residual_.data(), waiting_.residual_bytes,
                     cudaMemcpyHostToDevice);
    }

    // Only the rows that ask, with one copy for each run of them.
    void download_rows(Buffer buffer, bool RowQuery::*asks, std::vector<float>& host,
                       std::span<const float> RowResult::*answer) {
        const std::vector<Output>& all = batch_->outputs;
        const std::size_t width = widths_[buffer];
        const std::size_t count = std::ranges::count_if(all, asks, &Output::query) * width;
        if (count == 0) return;
        if (host.size() < count) host.resize(count);
        const DeviceScope scope(ordinal());
        is_idle_ = false;
        float* next = host.data();
        for (int first = 0, end = 0; first < outputs(); first = ++end) {
            float* const start = next;
            for (; end < outputs() && all[end].query.*asks; ++end, next += width) results_[end].*answer = {next, width};
            if (next > start) stream_.download(std::span(start, next), lowering_.data(buffer) + first * width);
        }
    }

    // A stop request is of no use if the host has run far ahead. `paced` keeps it within a layer of the GPU, which a
    // step as quick as one of decode rows does not need.
    bool launch_list(StepMonitor& monitor, bool paced) {
        upload();
        queue_.overlap = false;  // the first kernel must not start before the copies have ended
        lowering_.begin_list(list_);
        std::span<const RowOp> rest = list_;
        for (int layer = 0; !rest.empty(); rest = rest.subspan(1)) {
            if (starts_layer(rest.front().op)) {
                if (paced) {
                    stream_.record(layer_starts_[layer % 2]);
                    layer_starts_[++layer % 2].wait();
                }
                if (monitor.stop_requested()) break;
            }
            lowering_.launch(rest);
            queue_.overlap = overlaps_;
        }
        if (rest.empty() && searches()) search();
        lowering_.end_list();
        return rest.empty();
    }

    bool replay(StepMonitor& monitor) {
        if (monitor.stop_requested()) return false;
        // Tokens, positions, pages and queries are data in the step's tables.
        key_.assign({waiting_.table_bytes, waiting_.residual_bytes, static_cast<std::uint64_t>(step_rows_.all),
                     static_cast<std::uint64_t>(outputs()), searches() ? 1U : 0U});
        for (const auto& [op, rows, heads_width] : list_) {
            const auto [weights, place] = identity_of(op);
            key_.insert(key_.end(), {op.index(), weights, place, static_cast<std::uint64_t>(rows.all),
                                     static_cast<std::uint64_t>(heads_width)});
        }
        graphs_.launch(queue_, key_, [&] {
            StepMonitor unwatched;
            launch_list(unwatched, false);
        });
        return true;
    }

    DeviceShape shape_;
    BufferWidths widths_;
    bool use_graphs_;
    Stream stream_;
    Queue queue_;
    Step step_;
    PinnedMemory residual_;
    PinnedMemory routing_;
    Lowering lowering_;
    Graphs graphs_;
    std::array<Event, 2> layer_starts_;
    std::vector<float> host_values_;
    std::vector<float> host_hidden_;
    std::vector<RowResult> results_;
    bool is_idle_ = true;  // whether the stream is known to be done with pinned memory

    const Batch* batch_ = nullptr;
    RowCounts step_rows_;
    RowCounts rows_;  // that are left
    Uploads waiting_;
    bool has_logits_ = false;
    bool overlaps_ = false;
    std::vector<RowOp> list_;
    Graphs::Key key_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(const DeviceShape& shape, const Rope& rope, const Hardware& hardware,
                                        const Options& options) {
    const DeviceScope scope(hardware.ordinal);
    return std::make_unique<CudaExecutor>(shape, rope, hardware, options, ScratchSizes(shape, hardware));
}

}  // namespace qwenrt::cuda
