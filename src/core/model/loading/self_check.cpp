#include "core/model/loading/self_check.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "core/backend/buffer_sizes.h"
#include "core/backend/host_weights.h"
#include "core/base/fail.h"
#include "core/model/config/rope.h"
#include "core/model/loading/experts_check.h"
#include "core/model/loading/noise.h"
#include "core/model/loading/readings.h"

namespace qwenrt {
namespace {

constexpr int check_width = 256;              // one block of a K type
constexpr int long_width = 37 * check_width;  // enough for each warp to fill its buffers again
constexpr int vocabulary_rows = 40;
constexpr int candidates = 8;
constexpr int attention_rows = page_tokens + 2;
// A GPU has kernels for each of these lengths.
constexpr std::array prompt_lengths{9, 33, 129};
// The same page again and again makes a history that is long enough to be split.
constexpr std::array<Page, 3> short_history{1, 0, 2};
constexpr std::array<Page, 5> long_history{1, 1, 1, 1, 0};

// As GPTQ's desc_act leaves a matrix. Backends gather its inputs by code of their own.
MatrixSource reordered(MatrixSource matrix) {
    if (!traits(matrix.shape.type).has_zero_point()) return matrix;
    for (int column = 0; column < check_width; ++column) matrix.column_order.push_back((37 * column + 5) % check_width);
    return matrix;
}

AttentionSource attention_source(const DeviceShape& shape) {
    AttentionSource source;
    if (shape.qk_norm != QkNorm::none) {
        source = {noise_vector(shape.head_size, 3, 1.2F, 0.7F), noise_vector(shape.head_size, 4, 1.2F, 0.7F), 1e-6F};
    }
    if (shape.page_layout().int8_keys) source.key_centre = noise_vector(shape.kv_width(), 5, 0, 2);
    return source;
}

DeltaNetSource delta_net_source(const DeltaNetShape& shape) {
    return {noise_vector(convolution_taps * shape.channels(), 7, 0, 1),
            noise_vector(shape.value_heads, 8, -0.1F, 0.05F), noise_vector(shape.value_heads, 9, 0, 1),
            noise_vector(shape.head_size, 10, 1, 0.5F), 1e-6F};
}

Batch make_batch(RowKind kind, int rows, int first_position, std::span<const Page> pages = short_history) {
    Batch batch{.segments = {{kind, 0, rows, first_position, pages}}};
    for (int row = 0; row < rows; ++row) batch.tokens.push_back((7 * row + 3) % vocabulary_rows);
    return batch;
}

class Trial {
public:
    // With a `lender`, the weights and the cache are that backend's, and are borrowed.
    Trial(const BackendMaker& make_backend, const DeviceShape& shape, const BackendMaker& lender = {})
        : shape_(shape),
          lender_(lender ? lender(shape, make_rope({}, shape.head_size)) : nullptr),
          backend_(make_backend(shape, make_rope({}, shape.head_size))),
          attention_(backend_->load_attention(attention_source(shape))),
          lenders_executor_(lender_ ? lender_->make_executor(1) : nullptr),
          executor_(backend_->make_executor(1)) {}

    std::vector<Reading> run(std::span<const TensorType> types, int longest_prompt) {
        for (const TensorType type : types) {
            const Products products = load_products(type);
            // A lone decode row has a kernel of its own.
            for (const int rows : {1, 3}) try_products(products, make_batch(RowKind::decode, rows, 0));
            for (const int rows : prompt_lengths) {
                if (rows <= std::max(longest_prompt, prompt_lengths.front()))
                    try_products(products, make_batch(RowKind::prompt, rows, 0));
            }
        }
        try_attention(make_batch(RowKind::prompt, attention_rows, 0));
        try_attention(make_batch(RowKind::decode, 1, attention_rows));
        try_attention(make_batch(RowKind::decode, 1, 4 * page_tokens + 3, long_history));
        return std::move(readings_);
    }

    std::vector<Reading> run_long_rows(std::span<const TensorType> types) {
        const Batch batch = make_batch(RowKind::decode, 1, 0);
        for (const TensorType type : types) {
            const Linear* head = load({{noise_matrix({type, vocabulary_rows, long_width}, 8)}});
            executor_->begin_step(batch);
            executor_->write(Buffer::residual, noise_vector(long_width, 6, 0, 1));
            run_ops(*executor_, {LinearOp{Buffer::residual, head, Buffer::logits}});
            record(fmt::format("long {} product", traits(type).name), batch, 1, Buffer::logits);
        }
        return std::move(readings_);
    }

    // The second prompt reads what the first has left in the lender's cache.
    std::vector<Reading> run_prompts(std::span<const TensorType> types) {
        for (const TensorType type : types)
            try_products(load_products(type), make_batch(RowKind::prompt, prompt_lengths.front(), 0));
        try_attention(make_batch(RowKind::prompt, attention_rows, 0));
        try_attention(make_batch(RowKind::prompt, 2, attention_rows));
        return std::move(readings_);
    }

    // Each step runs some positions of the one before it again. Decode rows never borrow.
    std::vector<Reading> run_delta_net() {
        const std::unique_ptr<DeltaNetWeights> weights = backend_->load_delta_net(delta_net_source(shape_.delta_net));
        const DeltaNetOp op{0, weights.get(), lender_ ? lenders_executor_->host_states() : HostStates{}};
        const RowKind later = shape_.borrowed_bytes > 0 ? RowKind::prompt : RowKind::decode;
        for (int from = 0;
             Batch batch : {make_batch(RowKind::prompt, 20, 0), make_batch(later, 3, 20), make_batch(later, 1, 23)}) {
            Segment& segment = batch.segments.front();
            const int to = segment.first_position + segment.rows - 2;
            segment.state = {0, std::exchange(from, to), to};
            try_mixer("DeltaNet", op, batch, shape_.delta_net.input_width());
        }
        return std::move(readings_);
    }

private:
    struct Products {
        std::string_view type;
        const Linear *qkv, *gate_up, *down, *head;
    };

    const Linear* load(const LinearSource& source, bool may_borrow = true) {
        if (!lender_ || !may_borrow) return linears_.emplace_back(backend_->load(source)).get();
        const Linear& lent = *lent_.emplace_back(lender_->load(source));
        return linears_.emplace_back(backend_->borrow(static_cast<const HostLinear&>(lent))).get();
    }

    Products load_products(TensorType type) {
        constexpr float epsilon = 1e-6F;
        const std::vector<float> norm = noise_vector(check_width, 1, 1, 0.5F);
        const std::vector qkv{noise_matrix({type, shape_.gate_width() + shape_.query_width(), check_width}, 1),
                              noise_matrix({type, shape_.kv_width(), check_width}, 2),
                              noise_matrix({type, shape_.kv_width(), check_width}, 3)};
        const std::vector gate_up{reordered(noise_matrix({type, check_width, check_width}, 4)),
                                  reordered(noise_matrix({type, check_width, check_width}, 5))};
        return {traits(type).name,
                load({qkv, Epilogue::store, norm, epsilon, noise_vector(shape_.qkv_width(), 2, 0, 0.5F)}),
                load({gate_up, Epilogue::swiglu, norm, epsilon}),
                load({{noise_matrix({type, check_width, check_width}, 6)}, Epilogue::add}),
                load({{noise_matrix({type, vocabulary_rows, check_width}, 7)}, Epilogue::store, norm, epsilon},
                     /*may_borrow=*/false)};
    }

    void try_products(const Products& weights, Batch batch) {
        using enum Buffer;
        const LinearOp to_qkv{residual, weights.qkv, qkv};
        const LinearOp gate_up{residual, weights.gate_up, intermediate};
        const auto name = [&](std::string_view operation) { return fmt::format("{} {}", weights.type, operation); };
        batch.outputs = {{batch.rows() - 1, {.top_k = candidates, .real_tokens = vocabulary_rows}}};
        executor_->begin_step(batch);
        run_ops(*executor_, {EmbedOp{weights.head}, to_qkv, gate_up});
        record(name("product"), batch, batch.rows(), qkv);
        record(name("SwiGLU product"), batch, batch.rows(), intermediate);
        // Here each product may write the next one's input.
        run_ops(*executor_, {gate_up, LinearOp{intermediate, weights.down, residual}, to_qkv});
        record(name("residual product"), batch, batch.rows(), residual);
        record(name("product after another"), batch, batch.rows(), qkv);
        run_ops(*executor_, {EmbedOp{weights.head}, KeepOutputRowsOp{}, LinearOp{residual, weights.head, logits}});
        record_candidates();
        record(name("logits"), batch, 1, logits);
    }

    void try_attention(const Batch& batch) {
        const AttentionOp op{0, attention_.get(), lender_ ? lenders_executor_->host_cache() : HostCache{}};
        try_mixer("attention", op, batch, shape_.qkv_width());
    }

    // Values this large make a softmax uneven, so that wrong scores show.
    void try_mixer(const std::string& name, const Op& op, const Batch& batch, int input_width) {
        const std::vector<float> qkv = noise_vector(batch.rows() * input_width, batch.rows(), 0, 2);
        executor_->begin_step(batch);
        executor_->write(Buffer::qkv, qkv);
        run_ops(*executor_, {op});
        record(name, batch, batch.rows(), Buffer::heads);
    }

    void record(const std::string& operation, const Batch& batch, int rows, Buffer buffer) {
        const std::span<const float> values = executor_->read(buffer);
        const char* kind = batch.segments.front().kind == RowKind::prompt ? "prompt" : "decode";
        readings_.push_back({fmt::format("{} on {} rows{}", operation, kind, lender_ ? " in a layer of the CPU" : ""),
                             rows,
                             {values.begin(), values.end()}});
    }

    // Their logits and not their ids, so that a near tie raises no alarm.
    void record_candidates() {
        std::vector<float> logits;
        for (const Candidate& candidate : executor_->results().front().candidates.best)
            logits.push_back(candidate.logit);
        logits.resize(candidates);
        readings_.push_back({"choice of candidates", 1, std::move(logits)});
    }

    DeviceShape shape_;
    std::unique_ptr<Backend> lender_;
    std::vector<std::unique_ptr<Linear>> lent_;
    std::unique_ptr<Backend> backend_;
    std::vector<std::unique_ptr<Linear>> linears_;
    std::unique_ptr<AttentionWeights> attention_;
    std::unique_ptr<Executor> lenders_executor_;
    std::unique_ptr<Executor> executor_;
    std::vector<Reading> readings_;
};

// On a device of its own, whose buffers are as wide as DeltaNet's rows.
void check_delta_net(const BackendMaker& tested, const BackendMaker& trusted, const DeviceShape& model) {
    DeviceShape shape{.width = check_width,
                      .heads = 1,
                      .kv_heads = 1,
                      .head_size = 32,
                      .pages = short_history.size(),
                      .max_rows = prompt_lengths[1],
                      .delta_net = {1, 1, model.delta_net.group(), model.delta_net.head_size},
                      .states = 1};
    compare_all(Trial(tested, shape).run_delta_net(), Trial(trusted, shape).run_delta_net());
    if (model.borrowed_bytes == 0) return;
    shape.borrowed_bytes = 1;
    compare_all(Trial(tested, shape, trusted).run_delta_net(), Trial(trusted, shape).run_delta_net());
}

}  // namespace

void self_check(const BackendMaker& tested, const BackendMaker& trusted, const DeviceShape& model,
                std::span<const TensorType> types) {
    DeviceShape shape{.width = check_width,
                      .feed_forward = check_width,
                      .heads = model.heads / model.kv_heads,
                      .kv_heads = 1,
                      .head_size = model.head_size,
                      .vocabulary_rows = vocabulary_rows,
                      .layers = 1,
                      .pages = long_history.size(),
                      .max_rows = prompt_lengths.back(),
                      .max_outputs = 1,
                      .qk_norm = model.qk_norm,
                      .key_cache = model.key_cache,
                      .value_cache = model.value_cache,
                      .gates_attention = model.gates_attention};
    compare_all(Trial(tested, shape).run(types, model.max_rows), Trial(trusted, shape).run(types, model.max_rows));
    DeviceShape long_rows = shape;
    long_rows.width = long_width;
    long_rows.max_rows = 1;
    compare_all(Trial(tested, long_rows).run_long_rows(types), Trial(trusted, long_rows).run_long_rows(types));
    if (model.experts.count > 0) check_experts(tested, trusted, model, types);
    if (runs_delta_net(model)) check_delta_net(tested, trusted, model);
    if (model.borrowed_bytes == 0) return;
    shape.borrowed_bytes =
        MatrixShape{TensorType::f32, std::max(shape.qkv_width(), 2 * check_width), check_width}.bytes();
    compare_all(Trial(tested, shape, trusted).run_prompts(types), Trial(trusted, shape).run_prompts(types));
}

}  // namespace qwenrt
