// The same tokens give the same bits, however they are batched.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/base/numbers.h"
#include "reference/harness.h"
#include "reference/random_data.h"

namespace qwenrt::reference {
namespace {

struct Step {
    RowKind kind;
    int rows;
};
using Schedule = std::vector<Step>;

struct Setting {
    int threads = 1;
    int neighbours = 0;  // decode rows of other sequences; with any, another prompt shares the step too
    int other_prompt_rows = 5;
    bool one_by_one = false;  // the ops
};

constexpr int most_neighbours = 20;
constexpr int long_prompt_rows = 129;
constexpr int long_prompt_pages = ceil_div(long_prompt_rows, page_tokens);

// One layer and a head.
class SmallModel {
public:
    SmallModel(const DeviceUnderTest& device, TensorType type, TensorType cache, int length)
        : shape_(shape_for(device, type, cache, length)),
          backend_(device.make_backend(shape_, make_rope(shape_.head_size))),
          qkv_(load(type, {shape_.query_width(), shape_.kv_width(), shape_.kv_width()}, shape_.width, Epilogue::store)),
          output_(load(type, {shape_.width}, shape_.query_width(), Epilogue::add)),
          gate_up_(load(type, {shape_.feed_forward, shape_.feed_forward}, shape_.width, Epilogue::swiglu)),
          down_(load(type, {shape_.width}, shape_.feed_forward, Epilogue::add)),
          head_(load(type, {shape_.vocabulary_rows}, shape_.width, Epilogue::store)),
          attention_(backend_->load_attention(
              {.key_centre = random_floats(random_, cache == TensorType::q8_0 ? shape_.kv_width() : 0)})) {}

    // The logits of every position of one fixed sequence, from a cold cache.
    [[nodiscard]] std::vector<float> logits(const Schedule& schedule, Setting setting) const {
        const std::unique_ptr<Executor> executor = backend_->make_executor(setting.threads);
        std::vector<Page> pages(shape_.pages);
        std::iota(pages.begin(), pages.end(), 0);
        std::ranges::shuffle(pages, Random(setting.neighbours));
        const auto page = [&](int index) { return std::span(pages).subspan(index); };

        std::vector<float> result;
        int position = 0;
        for (const auto [kind, rows] : schedule) {
            Batch batch;
            for (int other = 0; other < setting.neighbours; ++other) {
                append_segment(batch, RowKind::decode, 0, 1, page(other));
            }
            append_segment(batch, kind, position, rows, page(most_neighbours + long_prompt_pages));
            if (setting.neighbours > 0)
                append_segment(batch, RowKind::prompt, 0, setting.other_prompt_rows, page(most_neighbours));
            for (int row = 0; row < rows; ++row, ++position) {
                batch.tokens[setting.neighbours + row] = (position * position + 7 * position) % shape_.vocabulary_rows;
                batch.outputs.push_back({.row = setting.neighbours + row});
            }
            const std::span<const float> step_logits = forward(*executor, batch, setting.one_by_one);
            result.insert(result.end(), step_logits.begin(), step_logits.end());
        }
        return result;
    }

private:
    static DeviceShape shape_for(const DeviceUnderTest& device, TensorType type, TensorType cache, int length) {
        const bool small = device.budget == Budget::small;
        const int width = round_up(small ? 64 : 256, traits(type).block);
        return {.width = width,
                .feed_forward = small ? width : 1280,
                .heads = small ? 2 : width / 32,
                .kv_heads = small ? 1 : 2,
                .head_size = small && width > 128 ? 128 : 64,
                .vocabulary_rows = 101,
                .layers = 1,
                .pages = ceil_div(length, page_tokens) + most_neighbours + long_prompt_pages,
                .max_rows = length + most_neighbours + long_prompt_rows,
                .max_outputs = length,
                .key_cache = cache,
                .value_cache = cache};
    }

    std::unique_ptr<Linear> load(TensorType type, std::initializer_list<int> rows, int columns, Epilogue epilogue) {
        LinearSource source{.epilogue = epilogue, .norm_epsilon = 1e-6F};
        for (const int part : rows) source.parts.push_back(random_matrix(random_, {type, part, columns}));
        if (epilogue != Epilogue::add) source.norm = random_floats(random_, columns, 0.2F, 1);
        if (rows.size() == 3) source.bias = random_floats(random_, shape_.qkv_width());
        return backend_->load(source);
    }

    // The feed-forward block comes twice, so that it runs on all rows too.
    std::span<const float> forward(Executor& executor, const Batch& batch, bool one_by_one) const {
        using enum Buffer;
        const LinearOp gate_up{residual, gate_up_.get(), intermediate};
        const LinearOp down{intermediate, down_.get(), residual};
        const std::vector<Op> ops{EmbedOp{head_.get()},
                                  gate_up,
                                  down,
                                  LinearOp{residual, qkv_.get(), qkv},
                                  AttentionOp{0, attention_.get()},
                                  LinearOp{heads, output_.get(), residual},
                                  KeepOutputRowsOp{},
                                  gate_up,
                                  down,
                                  LinearOp{residual, head_.get(), logits}};
        executor.begin_step(batch);
        if (one_by_one) {
            for (const Op& op : ops) run_ops(executor, {op});
        } else {
            run_ops(executor, ops);
        }
        return executor.read(Buffer::logits);
    }

    Random random_{4};
    DeviceShape shape_;
    std::unique_ptr<Backend> backend_;
    std::unique_ptr<Linear> qkv_, output_, gate_up_, down_, head_;
    std::unique_ptr<AttentionWeights> attention_;
};

// Appends `length` rows in steps whose sizes go round `sizes`.
Schedule followed_by(Schedule schedule, RowKind kind, int length, const std::vector<int>& sizes) {
    for (std::size_t i = 0; length > 0; ++i) {
        schedule.push_back({kind, std::min(length, sizes[i % sizes.size()])});
        length -= schedule.back().rows;
    }
    return schedule;
}

}  // namespace

std::vector<float> sample_logits(const DeviceUnderTest& device, TensorType type) {
    // Steps of one size come back at other positions and pages, which is when a graph is replayed.
    constexpr int prompt_rows = page_tokens - 3;
    constexpr int decode_rows = 9;
    const Schedule schedule = followed_by({{RowKind::prompt, prompt_rows}}, RowKind::decode, decode_rows, {1, 1, 2});
    return SmallModel(device, type, TensorType::f16, prompt_rows + decode_rows)
        .logits(schedule, {device.thread_counts.back()});
}

void check_op_lists(const DeviceUnderTest& device, TensorType type) {
    using enum RowKind;
    const int threads = device.thread_counts.back();
    const SmallModel model(device, type, TensorType::f16, long_prompt_rows + 45);
    const auto name = [&](std::string_view change) { return fmt::format("{} logits {}", traits(type).name, change); };
    const Schedule lengths{{prompt, long_prompt_rows}, {prompt, 33}, {prompt, 9}, {decode, 1}, {decode, 2}};
    expect_same_bits(device, name("of ops in one list"), model.logits(lengths, {threads}),
                     model.logits(lengths, {.threads = threads, .one_by_one = true}));

    // Here decode rows go through other kernels than they do alone.
    const Schedule decoded{{decode, 1}, {decode, 2}};
    const std::vector<float> alone = model.logits(decoded, {threads});
    for (const Setting setting : {Setting{threads, most_neighbours}, Setting{threads, 2, long_prompt_rows}}) {
        expect_same_bits(device, name(fmt::format("of decode rows beside {} others", setting.neighbours)),
                         model.logits(decoded, setting), alone);
    }
    const Schedule beside{{prompt, 70}, {prompt, 3}};
    expect_same_bits(device, name("of a prompt beside others, in one list"), model.logits(beside, {threads, 3, 70}),
                     model.logits(beside, {threads, 3, 70, true}));
}

void check_bit_identity(const DeviceUnderTest& device, TensorType type, TensorType cache) {
    using enum RowKind;
    const bool small = device.budget == Budget::small;
    // Attention is the same for all types, so one type takes the decode rows over position 512.
    const int prompt_rows = small ? 3 : type == TensorType::q4_0 ? 505 : 57;
    const int decode_rows = small ? 4 : 14;
    const int length = prompt_rows + decode_rows;
    const SmallModel model(device, type, cache, length);
    const Schedule prefill{{prompt, prompt_rows}};
    const Schedule plain = followed_by(prefill, decode, decode_rows, {1});
    const int threads = device.thread_counts.back();
    const std::vector<float> expected = model.logits(plain, {device.thread_counts.front()});
    const auto name = [&](std::string_view change) {
        return fmt::format("{} logits over {} keys {}", traits(type).name, traits(cache).name, change);
    };
    const auto expect_same = [&](std::string_view change, const Schedule& schedule, Setting setting) {
        expect_same_bits(device, name(change), model.logits(schedule, setting), expected);
    };

    for (const int count : device.thread_counts) {
        expect_same(fmt::format("in another run, on {} threads", count), plain, {count});
    }
    expect_same("with several decode rows a step", followed_by(prefill, decode, decode_rows, {3, 9, 2}), {threads});
    // Decode rows alone fill this cache, so neighbours may change no bit of it on any device.
    const Schedule decoded = followed_by({}, decode, decode_rows, {1, 2});
    const std::vector<float> alone = model.logits(decoded, {threads});
    for (const int neighbours : {1, 9}) {
        expect_same_bits(device, name(fmt::format("of decode rows beside {} others", neighbours)),
                         model.logits(decoded, {threads, neighbours}), alone);
    }
    if (!device.identical_prompt_rows) return;
    expect_same("as one prompt", {{prompt, length}}, {threads});
    expect_same("in uneven chunks", followed_by({}, prompt, length, {7, 1, 33, 2, 16, 129, 5}), {threads});
    expect_same("as decode rows only", followed_by({}, decode, length, {1, 8, 4}), {threads});
    expect_same("beside other sequences", followed_by({}, prompt, length, {40}), {threads, 3});
}

}  // namespace qwenrt::reference
