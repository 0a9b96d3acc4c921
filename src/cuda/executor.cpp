// A step with prompt rows launches each operation as it is called. A step of decode rows alone collects its operations,
// and ends by launching the graph that was recorded when the same list first came up.
#include "cuda/executor.h"

#include <algorithm>
#include <list>

#include "core/backend/buffer_sizes.h"
#include "core/base/fail.h"
#include "cuda/attention.h"
#include "cuda/candidate_finder.h"
#include "cuda/graph.h"
#include "cuda/products.h"

namespace qwenrt::cuda {
namespace {

// An engine needs about one for each number of requests that run together.
constexpr std::size_t max_graphs = 32;

// All that an operation's launches depend on. Tokens, positions and pages are data in the step's tables.
struct Operation {
    enum class Kind { embed, linear, attention, keep_output_rows };

    Kind kind;
    const DeviceLinear* weights = nullptr;
    const DeviceAttention* attention = nullptr;
    std::uint64_t weights_id = 0;  // of either
    Buffer in = Buffer::residual;
    Buffer out = Buffer::residual;
    int layer = 0;
    RowCounts rows = {};

    bool operator==(const Operation&) const = default;
};

struct RecordedStep {
    RecordedStep(std::vector<Operation> list, const Queue& queue, const std::function<void()>& enqueue)
        : operations(std::move(list)), graph(queue, enqueue) {}

    std::vector<Operation> operations;
    Graph graph;
};

class CudaExecutor final : public Executor {
public:
    CudaExecutor(const DeviceShape& shape, const Rope& rope, const Hardware& hardware, const Options& options,
                 const ScratchSizes& sizes)
        : shape_(shape),
          use_graphs_(options.graphs),
          queue_{hardware, stream_.get()},
          attention_(shape, rope, sizes, hardware.tier, stream_),
          products_(queue_, sizes, options.cublas),
          finder_(shape.vocabulary_rows, sizes, stream_) {
        for (const Buffer buffer : all_buffers) buffers_.emplace_back(buffer_bytes(shape, buffer), "activations");
    }

    // An abandoned step may still be running.
    ~CudaExecutor() override {
        const DeviceScope scope(ordinal());
        ignore(cudaStreamSynchronize(stream_.get()));
    }

    void begin_step(const Batch& batch) override {
        if (batch.rows() > shape_.max_rows) {
            fail(ErrorCode::invalid_argument, "a step has {} rows, and the limit is {}", batch.rows(), shape_.max_rows);
        }
        const DeviceScope scope(ordinal());
        batch_ = &batch;
        pending_.clear();
        wrote_logits_ = false;
        rows_ = {.all = batch.rows()};
        for (const Segment& segment : batch.segments)
            rows_.decode += segment.kind == RowKind::decode ? segment.rows : 0;
        decode_only_ = rows_.decode == rows_.all;
        queue_.overlap = decode_only_ && queue_.hardware.dependent_launch;
        attention_.begin_step(batch);
    }

    bool run(std::span<const Op> ops, StepMonitor& monitor) override {
        for (const Op& op : ops) {
            if (starts_layer(op) && monitor.stop_requested()) return false;
            std::visit([this](const auto& each) { apply(each); }, op);
        }
        end_step();
        return true;
    }

    void apply(const EmbedOp& op) { submit(with_weights(Operation::Kind::embed, *op.table)); }

    void write(Buffer buffer, std::span<const float> values) override {
        check_rows(buffer);
        const DeviceScope scope(ordinal());
        launch_pending();
        stream_.upload(data(buffer), values);
        wrote_logits_ = wrote_logits_ || buffer == Buffer::logits;
    }

    void apply(const LinearOp& op) {
        const auto& [in, weights, out] = op;
        check_rows(out);
        Operation operation = with_weights(Operation::Kind::linear, *weights);
        operation.in = in;
        operation.out = out;
        submit(operation);
        wrote_logits_ = wrote_logits_ || out == Buffer::logits;
    }

    void apply(const AttentionOp& op) {
        // The caller looks for a stop request between layers, which is of no use if it runs far ahead of the GPU.
        if (!decode_only_) {
            const DeviceScope scope(ordinal());
            stream_.wait();
        }
        const auto& own = static_cast<const DeviceAttention&>(*op.weights);
        submit({.kind = Operation::Kind::attention, .attention = &own, .weights_id = own.id, .layer = op.layer});
    }

    void apply(KeepOutputRowsOp /*op*/) {
        const std::vector<Output>& outputs = batch_->outputs;
        if (std::ssize(outputs) == rows_.all) return;
        const auto is_decode = [&](const Output& output) { return output.row < rows_.decode; };
        rows_ = {static_cast<int>(std::ranges::count_if(outputs, is_decode)), static_cast<int>(outputs.size())};
        submit({.kind = Operation::Kind::keep_output_rows});
    }

    void end_step() {
        const DeviceScope scope(ordinal());
        launch_pending();
        if (wrote_logits_) finder_.search(queue_, batch_->outputs, data(Buffer::logits));
        stream_.wait();
    }

    std::span<const float> read(Buffer buffer) override {
        check_rows(buffer);
        const DeviceScope scope(ordinal());
        host_values_.resize(static_cast<std::size_t>(rows_.all) * buffer_width(shape_, buffer));
        stream_.download(std::span(host_values_), data(buffer));
        stream_.wait();
        return host_values_;
    }

    Candidates candidates(int output) override { return finder_.result(output); }

    void copy_page(Page from, Page to) override {
        const DeviceScope scope(ordinal());
        attention_.copy_page(from, to);
    }

private:
    [[nodiscard]] int ordinal() const { return queue_.hardware.ordinal; }
    [[nodiscard]] float* data(Buffer buffer) const { return buffers_[static_cast<std::size_t>(buffer)].data<float>(); }

    void check_rows(Buffer buffer) const {
        if (buffer == Buffer::logits && rows_.all > shape_.max_outputs) {
            fail(ErrorCode::invalid_argument, "{} rows want logits, and the limit is {}", rows_.all,
                 shape_.max_outputs);
        }
    }

    static Operation with_weights(Operation::Kind kind, const Linear& weights) {
        const auto& own = static_cast<const DeviceLinear&>(weights);
        return {.kind = kind, .weights = &own, .weights_id = own.id};
    }

    void submit(Operation operation) {
        if (rows_.all == 0) return;
        operation.rows = rows_;
        if (decode_only_ && use_graphs_) {
            pending_.push_back(operation);
        } else {
            const DeviceScope scope(ordinal());
            launch(operation);
        }
    }

    void launch_pending() {
        if (pending_.empty()) return;
        const auto enqueue = [&] {
            for (const Operation& operation : pending_) launch(operation);
        };
        if (const Graph* graph = pending_graph(enqueue)) {
            graph->launch();
        } else {
            enqueue();
        }
        pending_.clear();
    }

    // Null if the driver has no memory for a new one, which must not end a request that was planned to fit.
    const Graph* pending_graph(const std::function<void()>& enqueue) {
        const auto found = std::ranges::find(recorded_, pending_, &RecordedStep::operations);
        if (found != recorded_.end()) {
            recorded_.splice(recorded_.begin(), recorded_, found);
            return &found->graph;
        }
        if (recorded_.size() == max_graphs) recorded_.pop_back();
        try {
            return &recorded_.emplace_front(pending_, queue_, enqueue).graph;
        } catch (const Error& error) {
            if (error.code() != ErrorCode::out_of_memory) throw;
            return nullptr;
        }
    }

    void launch(const Operation& operation) {
        const RowEntry* entries = attention_.row_entries();
        const int rows = operation.rows.all;
        switch (operation.kind) {
            case Operation::Kind::embed:
                launch_embed(queue_, operation.weights->parts.front(), entries, rows, data(Buffer::residual));
                break;
            case Operation::Kind::linear:
                launch_linear(operation);
                break;
            case Operation::Kind::attention:
                attention_.attend(queue_, operation.layer, *operation.attention, operation.rows, data(Buffer::qkv),
                                  data(Buffer::heads));
                break;
            case Operation::Kind::keep_output_rows:
                launch_keep_rows(queue_, entries, rows, data(Buffer::residual), shape_.width);
                launch_keep_rows(queue_, entries, rows, data(Buffer::heads), shape_.query_width());
                break;
        }
    }

    void launch_linear(const Operation& operation) {
        const DeviceLinear& weights = *operation.weights;
        const RowRange all{data(operation.in), data(operation.out), buffer_width(shape_, operation.out),
                           operation.rows.all};
        multiply_decode_rows(queue_, weights, all.slice(0, operation.rows.decode, weights.columns()));
        products_.multiply(weights, all.slice(operation.rows.decode, all.count, weights.columns()));
    }

    DeviceShape shape_;
    bool use_graphs_;
    Stream stream_;
    Queue queue_;
    PagedAttention attention_;
    PromptProducts products_;
    CandidateFinder finder_;
    std::vector<DeviceMemory> buffers_;
    std::list<RecordedStep> recorded_;  // the last used first
    std::vector<float> host_values_;

    const Batch* batch_ = nullptr;
    RowCounts rows_;
    bool decode_only_ = false;
    bool wrote_logits_ = false;
    std::vector<Operation> pending_;
};

}  // namespace

std::unique_ptr<Executor> make_executor(const DeviceShape& shape, const Rope& rope, const Hardware& hardware,
                                        const Options& options) {
    const DeviceScope scope(hardware.ordinal);
    return std::make_unique<CudaExecutor>(shape, rope, hardware, options, ScratchSizes(shape));
}

}  // namespace qwenrt::cuda
