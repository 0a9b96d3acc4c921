#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "reference/harness.h"
#include "reference/random_data.h"

namespace qwenrt::reference {
namespace {

struct ExpertsCase {
    std::string_view name;
    int rows;
    int decode_rows;  // of those
    int width;
    ExpertShape shape;
    TensorType gate, up, down;
    bool normalizes = false;
    bool has_ties = false;
};

// All experts but the last two score exactly 0.
MatrixSource with_ties(const MatrixSource& router) {
    return {"", router.shape, [router](int first_row, int count, std::byte* out) {
                router.read_rows(first_row, count, out);
                const int zero_rows = std::clamp(router.shape.rows - 2 - first_row, 0, count);
                std::fill_n(out, zero_rows * router.shape.row_bytes(), std::byte{0});
            }};
}

ExpertsSource experts_source(Random& random, const ExpertsCase& test) {
    const std::vector<float> norm = random_floats(random, test.width, 0.7F, 1);
    const auto networks = [&](int count, int size) {
        const auto matrix = [&](TensorType type, int rows, int columns) {
            return random_matrix(random, {type, count * rows, columns});
        };
        return NetworksSource{
            {{matrix(TensorType::f32, 1, test.width)}, Epilogue::store, norm, 1e-6F},
            {{matrix(test.gate, size, test.width), matrix(test.up, size, test.width)}, Epilogue::swiglu, norm, 1e-6F},
            {{matrix(test.down, test.width, size)}}};
    };
    ExpertsSource source{networks(test.shape.count, test.shape.feed_forward), {}, test.shape.used, test.normalizes};
    if (test.shape.shared_feed_forward > 0) source.shared = networks(1, test.shape.shared_feed_forward);
    if (test.has_ties) source.routed.router.parts[0] = with_ties(source.routed.router.parts[0]);
    return source;
}

void check_experts_case(const DeviceUnderTest& device, const ExpertsCase& test) {
    Random random(test.rows);
    const ExpertsSource source = experts_source(random, test);
    std::vector<float> in = random_floats(random, std::size_t{1} * test.rows * test.width);
    DeviceShape shape = smallest_shape(test.rows);
    shape.width = test.width;
    shape.feed_forward = test.shape.shared_feed_forward;
    shape.experts = test.shape;
    Rig rig(device, shape);
    RouterOp router{&rig.load(source.routed.router)};
    if (const auto& shared = source.shared)
        router.shared = {&rig.load(shared->router), &rig.load(shared->gate_up), &rig.load(shared->down)};
    const ExpertsOp op{&rig.load(source.routed.gate_up), &rig.load(source.routed.down), test.normalizes};
    const auto rows_of = [&](const std::vector<float>& all, int first, int rows) {
        return std::span(all).subspan(first * test.width, rows * test.width);
    };
    const auto run = [&](Executor& executor, int first, int decode_rows, int prompt_rows) {
        const Batch batch = plain_batch(decode_rows, prompt_rows);
        executor.begin_step(batch);
        executor.write(Buffer::residual, rows_of(in, first, batch.rows()));
        run_ops(executor, {router, op});
        const std::span<const float> out = executor.read(Buffer::residual);
        return std::vector(out.begin(), out.end());
    };

    // One step of both kinds of row.
    const int prompt_rows = test.rows - test.decode_rows;
    const std::vector<float> whole = run(*rig.executor, 0, test.decode_rows, prompt_rows);
    for (const auto& [kind, first, rows] :
         {std::tuple(RowKind::decode, 0, test.decode_rows), {RowKind::prompt, test.decode_rows, prompt_rows}}) {
        const auto arithmetic = [&, of = kind](const LinearSource& linear, int part, bool is_routed) {
            return device.arithmetic(
                {linear.shapes(), linear.epilogue, false, of, test.decode_rows, prompt_rows, is_routed},
                linear.parts[part].shape.type);
        };
        expect_close(device, test.name, rows_of(whole, first, rows),
                     experts(source, arithmetic, rows_of(in, first, rows)), 0, rows);
    }
    const int same_rows = device.identical_prompt_rows ? test.rows : test.decode_rows;
    for (const int threads : device.thread_counts) {
        const std::unique_ptr<Executor> executor = rig.backend->make_executor(threads);
        for (const auto& [first, rows] : {std::pair(same_rows - 1, 1), {1, 2}}) {
            expect_same_bits(device, fmt::format("{}, {} rows on {} threads", test.name, rows, threads),
                             run(*executor, first, rows, 0), rows_of(whole, first, rows));
        }
    }
    // As on two devices, where most crosses.
    if (source.shared) {
        const Batch batch = plain_batch(test.decode_rows, prompt_rows);
        const std::unique_ptr<Executor> other = rig.backend->make_executor(1);
        other->begin_step(batch);
        other->write(Buffer::residual, in);
        run_ops(*other, {router});
        const StageRows routed = other->read_routed();
        rig.executor->begin_step(batch);
        rig.executor->write(Buffer::residual, routed.residual);
        rig.executor->write(Buffer::routing, routed.routing);
        run_ops(*rig.executor, {op});
        expect_same_bits(device, fmt::format("{}, routed by another executor", test.name),
                         rig.executor->read(Buffer::residual), whole);
    }
    in[test.width + 5] = NAN;
    expect_nan_rows(device, test.name, run(*rig.executor, 0, 0, 3), 3, {1});
}

}  // namespace

void check_experts(const DeviceUnderTest& device) {
    using enum TensorType;
    for (const ExpertsCase& test : std::initializer_list<ExpertsCase>{
             {"Q4_K_M experts", 12, 9, 512, {4, 2, 256}, q4_k, q4_k, q6_k, true},
             {"experts of grids and FP8", 6, 3, 256, {2, 1, 128}, iq2_xxs, iq1_s, fp8},
             {"experts in three forms, with short slabs", 11, 3, 288, {3, 2, 288, 64}, q4_0, bf16, q5_1},
             {"more experts than a strip has rows", 20, 3, 64, {60, 8, 32, 96}, f16, f16, bf16},
             {"experts that tie", 10, 3, 32, {7, 3, 32}, f32, f32, f32, true, true},
             {"experts with more rows than a task takes", 240, 35, 32, {3, 2, 64}, q8_0, q8_0, q4_0},
             {"a long prompt's experts in two forms", 132, 3, 96, {7, 1, 32, 32}, q5_0, f16, bf16},
             {"a long prompt's wide experts", 132, 3, 32, {3, 1, 256}, f32, f32, q2_k},
         }) {
        check_experts_case(device, test);
    }
}

}  // namespace qwenrt::reference
