#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "reference/harness.h"
#include "reference/random_data.h"

namespace qwenrt::reference {
namespace {

// A stretch of the one text that all slots go through. Its last `wrong_rows` have other inputs, as bad drafts do.
struct DeltaRows {
    RowKind kind;
    int first_position;
    int rows;
    StateUse state;
    int wrong_rows = 0;
};

// Every slot starts full of NaN.
class DeltaNetRig {
public:
    static constexpr int length = 48;
    static constexpr int slots = 3;

    DeltaNetRig(const DeviceUnderTest& device, const DeltaNetShape& shape, int threads)
        : device_(device), shape_(shape), backend_(device.make_backend(device_shape(), make_rope(32))) {
        executor_ = backend_->make_executor(threads);
        weights_ = backend_->load_delta_net(source_);
        // A step so large that exp() overflows, and heads of zeros.
        text_[5 * shape.input_width() + shape.value_width() + shape.channels()] = 100;
        std::fill_n(&text_[20 * shape.input_width()], convolution_taps * shape.input_width(), 0.0F);
        expected_ = delta_net(shape, source_, text_);
        run({{RowKind::prompt, 0, history_rows, {0, 0, history_rows}, history_rows}}, NAN);
        for (StateSlot slot = 1; slot < slots; ++slot) copy_state(0, slot);
    }

    // One step. It must also give each position the bits that any step before gave it.
    void check(const std::vector<DeltaRows>& stretches) {
        const std::span<const float> out = run(stretches, 1);
        const std::size_t width = shape_.value_width();
        std::size_t first_row = 0;
        for (const DeltaRows& stretch : stretches) {
            const std::string name =
                fmt::format("DeltaNet, {}/{} heads of {}, {} rows at {}", shape_.key_heads, shape_.value_heads,
                            shape_.head_size, stretch.rows, stretch.first_position);
            for (int row = 0; row < stretch.rows - stretch.wrong_rows; ++row) {
                const std::span own = out.subspan((first_row + row) * width, width);
                expect_close(device_, name, own, expected_, stretch.first_position + row, 1);
                std::vector<float>& earlier = seen_[stretch.first_position + row];
                if (earlier.empty()) earlier.assign(own.begin(), own.end());
                expect_same_bits(device_, name, own, earlier);
            }
            first_row += stretch.rows;
        }
    }

    void use_threads(int threads) { executor_ = backend_->make_executor(threads); }
    void copy_state(StateSlot from, StateSlot to) { executor_->copy_state(from, to); }

    std::span<const float> run(const std::vector<DeltaRows>& stretches, float wrong_input) {
        static constexpr Page page = 0;
        const std::size_t width = shape_.input_width();
        batch_.clear();
        std::vector<float> in;
        for (const auto& [kind, first_position, rows, state, wrong_rows] : stretches) {
            append_segment(batch_, kind, first_position, rows, {&page, 1});
            batch_.segments.back().state = state;
            const auto right = std::span(text_).subspan(first_position * width, (rows - wrong_rows) * width);
            in.insert(in.end(), right.begin(), right.end());
            in.resize(in.size() + wrong_rows * width, wrong_input);
        }
        executor_->begin_step(batch_);
        executor_->write(Buffer::qkv, in);
        run_ops(*executor_, {DeltaNetOp{1, weights_.get()}});
        return executor_->read(Buffer::heads);
    }

private:
    [[nodiscard]] DeviceShape device_shape() const {
        DeviceShape shape = smallest_shape(2 * length);
        shape.layers = 0;
        shape.delta_net = shape_;
        shape.states = slots;
        return shape;
    }

    // The first head forgets slowly, and the last at once. The epsilon is large enough to show.
    DeltaNetSource random_source() {
        std::vector<float> rates(shape_.value_heads, -0.3F);
        rates.back() = -40;
        rates.front() = -0.01F;
        return {random_floats(random_, std::size_t{convolution_taps} * shape_.channels(), 0.5F), rates,
                random_floats(random_, shape_.value_heads), random_floats(random_, shape_.head_size, 0.5F, 1), 1e-4F};
    }

    const DeviceUnderTest& device_;
    DeltaNetShape shape_;
    Random random_{5};
    DeltaNetSource source_ = random_source();
    std::vector<float> text_ = random_floats(random_, std::size_t{length} * shape_.input_width());
    Expected expected_;
    std::unique_ptr<Backend> backend_;
    std::unique_ptr<DeltaNetWeights> weights_;
    std::unique_ptr<Executor> executor_;
    Batch batch_;
    std::vector<std::vector<float>> seen_{length};  // by position
};

void check_delta_net_shape(const DeviceUnderTest& device, const DeltaNetShape& shape) {
    using enum RowKind;
    DeltaNetRig rig(device, shape, device.thread_counts.back());
    rig.check({{prompt, 0, 2, {0, 0, 0}}, {prompt, 0, 39, {2, 0, 32}}});
    rig.copy_state(2, 1);
    // The copy goes on from the earliest position that it can, and the original from the latest.
    rig.check({{decode, 2, 1, {0, 0, 3}}, {decode, 39, 3, {2, 32, 40}, 1}, {prompt, 32, 9, {1, 32, 34}}});
    rig.check({{decode, 3, 8, {0, 3, 4}, 7}, {decode, 41, 1, {2, 40, 42}}, {prompt, 37, 1, {1, 34, 34}}});
    rig.check({{decode, 4, 8, {0, 4, 5}}, {decode, 38, 1, {1, 34, 39}}});
    rig.check({{decode, 12, 8, {0, 5, 13}, 4}});
    rig.check({{prompt, 16, 32, {0, 13, 48}}});
    expect_nan_rows(device, "DeltaNet", rig.run({{decode, 39, 2, {1, 39, 40}, 1}, {decode, 42, 1, {2, 42, 43}}}, NAN),
                    3, {1});
    for (const int threads : device.thread_counts) {
        rig.use_threads(threads);
        rig.check({{prompt, 0, 17, {1, 0, 17}}});
    }
}

}  // namespace

void check_delta_net(const DeviceUnderTest& device) {
    check_delta_net_shape(device, {2, 2, 6, 32, false});
    check_delta_net_shape(device, {2, 2, 4, 64, true});
    check_delta_net_shape(device, {2, 1, device.budget == Budget::small ? 1 : 2, 128});
    if (device.budget == Budget::full) check_delta_net_shape(device, {2, 16, 48, 32, true});
}

}  // namespace qwenrt::reference
