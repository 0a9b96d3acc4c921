#include "core/model/self_check.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string>

#include "core/base/fail.h"
#include "core/base/numbers.h"
#include "core/model/rope.h"
#include "core/tensor/quant_blocks.h"

namespace qwenrt {
namespace {

constexpr int width = 256;  // one block of a K type
constexpr int vocabulary_rows = 40;
constexpr int candidates = 8;
constexpr int product_rows = 9;
constexpr int attention_rows = page_tokens + 2;
constexpr std::array<Page, 2> pages{1, 0};
// Backends round activations to 8 bits in different ways, which moves a row by about 1%. A fault moves it by far more.
constexpr double tolerance = 0.06;

// From -1 to 1, the same for each backend.
float noise(std::uint32_t index) {
    index = (index ^ index >> 16) * 0x9e3779b1U;
    index = (index ^ index >> 15) * 0x85ebca6bU;
    return static_cast<float>(static_cast<std::int32_t>(index ^ index >> 13)) * 0x1p-31F;
}

std::vector<float> noise_vector(int length, std::uint32_t seed, float mean, float spread) {
    std::vector<float> values(length);
    for (int i = 0; i < length; ++i) values[i] = mean + spread * noise((seed << 20) + i);
    return values;
}

template <class T>
void store(std::byte* out, T value) {
    std::memcpy(out, &value, sizeof value);
}

// Any bytes are a block, once its float16 fields make weights of about 0.1 around 0.
void write_block(const TypeTraits& type, std::uint32_t seed, std::byte* out) {
    if (type.type == TensorType::f32) return store(out, noise(seed) / 8);
    if (type.type == TensorType::f16) return store(out, float_to_f16(noise(seed) / 8));
    if (type.type == TensorType::bf16) return store(out, float_to_bf16(noise(seed) / 8));
    for (int i = 0; i < type.block_bytes; ++i) out[i] = static_cast<std::byte>(static_cast<int>(noise(seed + i) * 128));
    scale_block(type.type, 0.07F, 1, out);
}

MatrixSource noise_matrix(TensorType type, int rows, std::uint32_t seed) {
    const MatrixShape shape{type, rows, width};
    return {"self-check", shape, [shape, seed](int first_row, int count, std::byte* out) {
                const TypeTraits& layout = traits(shape.type);
                const auto first_byte = static_cast<std::uint32_t>(first_row * shape.row_bytes());
                for (std::uint32_t at = 0; at < count * shape.row_bytes(); at += layout.block_bytes) {
                    write_block(layout, (seed << 24) + first_byte + at, out + at);
                }
            }};
}

// As GPTQ's desc_act leaves a matrix. Backends gather its inputs by code of their own.
MatrixSource reordered(MatrixSource matrix) {
    if (!traits(matrix.shape.type).has_zero_point()) return matrix;
    for (int column = 0; column < width; ++column) matrix.column_order.push_back((37 * column + 5) % width);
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

Batch make_batch(RowKind kind, int rows, int first_position) {
    Batch batch{.segments = {{kind, 0, rows, first_position, pages}}};
    for (int row = 0; row < rows; ++row) batch.tokens.push_back((7 * row + 3) % vocabulary_rows);
    return batch;
}

struct Reading {
    std::string operation;
    int rows = 0;
    std::vector<float> values;
};

class Trial {
public:
    Trial(const BackendMaker& make_backend, const DeviceShape& shape)
        : shape_(shape),
          backend_(make_backend(shape, make_rope({}, shape.head_size))),
          attention_(backend_->load_attention(attention_source(shape))),
          executor_(backend_->make_executor(1)) {}

    std::vector<Reading> run(std::span<const TensorType> types) {
        for (const TensorType type : types) try_products(type);
        try_attention(make_batch(RowKind::prompt, attention_rows, 0));
        try_attention(make_batch(RowKind::decode, 1, attention_rows));
        return std::move(readings_);
    }

private:
    const Linear& load(std::vector<MatrixSource> parts, Epilogue epilogue, std::vector<float> norm = {},
                       std::vector<float> bias = {}) {
        return *linears_.emplace_back(
            backend_->load({std::move(parts), epilogue, std::move(norm), 1e-6F, std::move(bias)}));
    }

    void try_products(TensorType type) {
        const std::vector<float> norm = noise_vector(width, 1, 1, 0.5F);
        const Linear& qkv = load({noise_matrix(type, shape_.query_width(), 1), noise_matrix(type, shape_.kv_width(), 2),
                                  noise_matrix(type, shape_.kv_width(), 3)},
                                 Epilogue::store, norm, noise_vector(shape_.qkv_width(), 2, 0, 0.5F));
        const Linear& gate_up = load({reordered(noise_matrix(type, width, 4)), reordered(noise_matrix(type, width, 5))},
                                     Epilogue::swiglu, norm);
        const Linear& down = load({noise_matrix(type, width, 6)}, Epilogue::add);
        const Linear& head = load({noise_matrix(type, vocabulary_rows, 7)}, Epilogue::store, norm);
        const std::string_view name = traits(type).name;

        // A lone decode row has a kernel of its own.
        for (Batch batch : {make_batch(RowKind::prompt, product_rows, 0), make_batch(RowKind::decode, 1, 0),
                            make_batch(RowKind::decode, 3, 0)}) {
            executor_->begin_step(batch);
            run_ops(*executor_, {EmbedOp{&head}, LinearOp{Buffer::residual, &qkv, Buffer::qkv},
                                 LinearOp{Buffer::residual, &gate_up, Buffer::intermediate},
                                 LinearOp{Buffer::intermediate, &down, Buffer::residual}});
            record(fmt::format("{} product", name), batch, batch.rows(), Buffer::qkv);
            record(fmt::format("{} SwiGLU product", name), batch, batch.rows(), Buffer::intermediate);
            record(fmt::format("{} residual product", name), batch, batch.rows(), Buffer::residual);

            batch.outputs = {{batch.rows() - 1, {.count = candidates, .real_tokens = vocabulary_rows}}};
            executor_->begin_step(batch);
            run_ops(*executor_,
                    {EmbedOp{&head}, KeepOutputRowsOp{}, LinearOp{Buffer::residual, &head, Buffer::logits}});
            record_candidates();
            record(fmt::format("{} logits", name), batch, 1, Buffer::logits);
        }
    }

    // Values this large make the softmax uneven, so that wrong scores show.
    void try_attention(const Batch& batch) {
        const std::vector<float> qkv = noise_vector(batch.rows() * shape_.qkv_width(), batch.rows(), 0, 2);
        executor_->begin_step(batch);
        executor_->write(Buffer::qkv, qkv);
        run_ops(*executor_, {AttentionOp{0, attention_.get()}});
        record("attention", batch, batch.rows(), Buffer::heads);
    }

    void record(const std::string& operation, const Batch& batch, int rows, Buffer buffer) {
        const std::span<const float> values = executor_->read(buffer);
        const char* kind = batch.segments.front().kind == RowKind::prompt ? "prompt" : "decode";
        readings_.push_back({fmt::format("{} on {} rows", operation, kind), rows, {values.begin(), values.end()}});
    }

    // Their logits and not their ids, so that a near tie raises no alarm.
    void record_candidates() {
        std::vector<float> logits;
        for (const Candidate& candidate : executor_->candidates(0).best) logits.push_back(candidate.logit);
        logits.resize(candidates);
        readings_.push_back({"choice of candidates", 1, std::move(logits)});
    }

    DeviceShape shape_;
    std::unique_ptr<Backend> backend_;
    std::vector<std::unique_ptr<Linear>> linears_;
    std::unique_ptr<AttentionWeights> attention_;
    std::unique_ptr<Executor> executor_;
    std::vector<Reading> readings_;
};

double relative_error(std::span<const float> actual, std::span<const float> expected) {
    double error = 0;
    double size = 0;
    for (std::size_t i = 0; i < expected.size(); ++i) {
        error += std::pow(double{actual[i]} - expected[i], 2);
        size += std::pow(double{expected[i]}, 2);
    }
    return std::sqrt(error / size);
}

void compare(const Reading& actual, const Reading& expected) {
    const std::size_t columns = expected.values.size() / expected.rows;
    for (std::size_t first = 0; first < expected.values.size(); first += columns) {
        const double error = relative_error(std::span(actual.values).subspan(first, columns),
                                            std::span(expected.values).subspan(first, columns));
        if (error <= tolerance) continue;
        fail(ErrorCode::device,
             "it failed the start-up check, where its {} differed from the CPU's by {:.0f}%; update the driver, and "
             "report this if it persists",
             expected.operation, 100 * error);
    }
}

}  // namespace

void self_check(const BackendMaker& tested, const BackendMaker& trusted, const DeviceShape& model,
                std::span<const TensorType> types) {
    const DeviceShape shape{.width = width,
                            .feed_forward = width,
                            .heads = model.heads / model.kv_heads,
                            .kv_heads = 1,
                            .head_size = model.head_size,
                            .vocabulary_rows = vocabulary_rows,
                            .layers = 1,
                            .pages = pages.size(),
                            .max_rows = attention_rows,
                            .max_outputs = 1,
                            .qk_norm = model.qk_norm,
                            .key_cache = model.key_cache,
                            .value_cache = model.value_cache};
    const std::vector<Reading> actual = Trial(tested, shape).run(types);
    const std::vector<Reading> expected = Trial(trusted, shape).run(types);
    for (std::size_t i = 0; i < expected.size(); ++i) compare(actual[i], expected[i]);
}

}  // namespace qwenrt
