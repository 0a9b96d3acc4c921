#include "core/model/loading/experts_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/backend/host_weights.h"
#include "core/model/config/rope.h"
#include "core/model/loading/noise.h"
#include "core/model/loading/readings.h"

namespace qwenrt {
namespace {

constexpr int expert_width = 256;  // one block of a K type
constexpr int longest_routed_prompt = 129;
constexpr std::array<Page, 3> routed_pages{0, 1, 2};

// With a `lender`, the weights are that backend's, and are borrowed.
std::vector<Reading> read_experts(const BackendMaker& make_backend, const BackendMaker& lender,
                                  const DeviceShape& shape, TensorType type, std::span<const Segment> steps) {
    const Rope rope = make_rope({}, shape.head_size);
    const std::unique_ptr<Backend> owner = lender ? lender(shape, rope) : nullptr;
    std::vector<std::unique_ptr<Linear>> lent;
    const std::unique_ptr<Backend> backend = make_backend(shape, rope);
    std::vector<std::unique_ptr<Linear>> linears;
    const auto load = [&](const LinearSource& source) {
        if (!owner) return linears.emplace_back(backend->load(source)).get();
        const Linear& original = *lent.emplace_back(owner->load(source));
        return linears.emplace_back(backend->borrow(static_cast<const HostLinear&>(original))).get();
    };
    const auto networks = [&](int count) {
        const std::vector<float> norm = noise_vector(expert_width, 1, 1, 0.5F);
        const auto stack = [&](int seed) {
            return noise_matrix({type, count * expert_width, expert_width}, seed + 4 * count);
        };
        return std::array{
            load({{noise_matrix({TensorType::f32, count, expert_width}, count)}, Epilogue::store, norm, 1e-6F}),
            load({{stack(1), stack(2)}, Epilogue::swiglu, norm, 1e-6F}), load({{stack(3)}})};
    };
    const auto [scores, gate_up, down] = networks(shape.experts.count);
    RouterOp router{scores};
    if (shape.experts.has_shared()) {
        const std::array shared = networks(1);
        router.shared = {shared[0], shared[1], shared[2]};
    }

    const std::unique_ptr<Executor> executor = backend->make_executor(1);
    std::vector<Reading> readings;
    for (const Segment& step : steps) {
        const Batch batch{std::vector<Token>(step.rows), {step}};
        executor->begin_step(batch);
        // The rows are small beside what the experts add to them.
        executor->write(Buffer::residual, noise_vector(step.rows * expert_width, 2, 0, 0.1F));
        run_ops(*executor, {router, ExpertsOp{gate_up, down, true}});
        const std::span<const float> values = executor->read(Buffer::residual);
        readings.push_back(
            {fmt::format("{} experts on {} rows{}", traits(type).name,
                         step.kind == RowKind::prompt ? "prompt" : "decode", owner ? " in a layer of the CPU" : ""),
             step.rows,
             {values.begin(), values.end()}});
    }
    return readings;
}

}  // namespace

void check_experts(const BackendMaker& tested, const BackendMaker& trusted, const DeviceShape& model,
                   std::span<const TensorType> types) {
    const int shared = model.experts.has_shared() ? expert_width : 0;
    DeviceShape shape{.width = expert_width,
                      .feed_forward = shared,
                      .heads = 1,
                      .kv_heads = 1,
                      .head_size = 32,
                      .pages = routed_pages.size(),
                      .max_rows = longest_routed_prompt,
                      .experts = {.count = 3, .used = 2, .feed_forward = expert_width, .shared_feed_forward = shared}};
    // A lone row is not sorted, and a long prompt has kernels of its own.
    const std::vector<Segment> steps{
        {RowKind::decode, 0, 1, 0, routed_pages},
        {RowKind::prompt, 0, 3, 0, routed_pages},
        {RowKind::prompt, 0, std::min(model.max_rows, longest_routed_prompt), 0, routed_pages}};
    const auto short_prompt = std::span(steps).subspan(1, 1);
    for (const TensorType type : types) {
        shape.borrowed_bytes = 0;
        const std::vector<Reading> expected = read_experts(trusted, {}, shape, type, steps);
        compare_all(read_experts(tested, {}, shape, type, steps), expected);
        if (model.borrowed_bytes == 0) continue;
        shape.borrowed_bytes =
            MatrixShape{TensorType::f32, 2 * shape.experts.count * expert_width, expert_width}.bytes();
        compare_all(read_experts(tested, trusted, shape, type, short_prompt), {expected[1]});
    }
}

}  // namespace qwenrt
