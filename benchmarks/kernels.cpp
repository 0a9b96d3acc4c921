// The CPU backend's two operations at Qwen2.5-1.5B's shapes, on every tier that the machine has.
#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <numeric>

#include "core/base/numbers.h"
#include "cpu/cpu_backend.h"
#include "reference/random_data.h"

namespace qwenrt {
namespace {

// Each iteration sweeps this many bytes, more than a last-level cache holds, as a real model does.
constexpr std::size_t sweep_bytes = 256 << 20;

constexpr DeviceShape model{.width = 1536, .feed_forward = 8960, .heads = 12, .kv_heads = 2, .head_size = 128};

// One sequence's rows on a backend of their own.
struct Step {
    Step(Isa isa, int layers, int depth, int rows) : shape(model), pages(ceil_div(depth + rows, page_tokens)) {
        shape.layers = layers;
        shape.pages = static_cast<int>(pages.size());
        shape.max_rows = rows;
        backend = cpu::make_backend(shape, reference::make_rope(shape.head_size), isa, default_threads());
        executor = backend->make_executor(default_threads());
        std::iota(pages.begin(), pages.end(), 0);
        batch.tokens.resize(rows);
        batch.segments = {{RowKind::prompt, 0, rows, depth, pages}};
        executor->begin_step(batch);
    }

    DeviceShape shape;
    std::vector<Page> pages;
    Batch batch;
    std::unique_ptr<Backend> backend;
    std::unique_ptr<Executor> executor;
};

void report(benchmark::State& state, double bytes, double operations) {
    state.counters["GB"] = {bytes / 1e9, benchmark::Counter::kIsIterationInvariantRate};
    state.counters["GOP"] = {operations / 1e9, benchmark::Counter::kIsIterationInvariantRate};
}

void feed_forward(benchmark::State& state, Isa isa, TensorType type) {
    const int rows = static_cast<int>(state.range(0));
    const Step step(isa, 1, 0, rows);
    reference::Random random(1);
    const MatrixSource up = reference::random_matrix(random, {type, model.feed_forward, model.width});
    const MatrixSource down = reference::random_matrix(random, {type, model.width, model.feed_forward});
    // With many rows arithmetic binds, and one layer is enough.
    const std::size_t layers = rows > 64 ? 1 : sweep_bytes / (3 * up.shape.bytes());
    std::vector<std::unique_ptr<Linear>> weights;
    for (std::size_t layer = 0; layer < layers; ++layer) {
        weights.push_back(step.backend->load({{up, up}, Epilogue::swiglu, std::vector(model.width, 1.0F), 1e-6F}));
        weights.push_back(step.backend->load({{down}, Epilogue::add}));
    }
    step.executor->write(Buffer::residual, reference::random_floats(random, std::size_t{1} * rows * model.width));

    while (state.KeepRunning()) {
        for (std::size_t layer = 0; layer < layers; ++layer) {
            run_ops(*step.executor, {LinearOp{Buffer::residual, weights[2 * layer].get(), Buffer::intermediate},
                                     LinearOp{Buffer::intermediate, weights[2 * layer + 1].get(), Buffer::residual}});
        }
    }
    const auto matrices = static_cast<double>(3 * layers);
    report(state, matrices * static_cast<double>(up.shape.bytes()),
           matrices * 2 * rows * model.width * model.feed_forward);
}

void attention(benchmark::State& state, Isa isa) {
    const int rows = static_cast<int>(state.range(0));
    const int depth = static_cast<int>(state.range(1));
    const int layers = rows > 64 ? 1 : 28;
    const Step step(isa, layers, depth, rows);
    reference::Random random(1);
    step.executor->write(Buffer::qkv, reference::random_floats(random, std::size_t{1} * rows * model.qkv_width()));
    const std::unique_ptr<AttentionWeights> weights = step.backend->load_attention({});
    const auto attend = [&] {
        for (int layer = 0; layer < layers; ++layer) run_ops(*step.executor, {AttentionOp{layer, weights.get()}});
    };
    // Untouched pages would all be the system's one page of zeros.
    attend();
    for (Page page = 0; page < depth / page_tokens; ++page) step.executor->copy_page(depth / page_tokens, page);

    while (state.KeepRunning()) attend();
    report(state, 4.0 * layers * (depth + rows) * model.kv_width(),
           4.0 * layers * rows * (depth + (rows + 1) / 2.0) * model.query_width());
}

void register_tier(Isa isa) {
    for (const TypeTraits& type : tensor_types) {
        const std::string name = fmt::format("feed_forward/{}/{}", cpu::isa_name(isa), type.name);
        auto* family = benchmark::RegisterBenchmark(name.c_str(), feed_forward, isa, type.type);
        family->ArgName("rows")->Arg(1)->Arg(4)->Arg(16)->Arg(512)->UseRealTime()->Unit(benchmark::kMillisecond);
    }
    auto* family =
        benchmark::RegisterBenchmark(fmt::format("attention/{}", cpu::isa_name(isa)).c_str(), attention, isa);
    family->ArgNames({"rows", "depth"})
        ->ArgsProduct({{1, 512}, {0, 8192}})
        ->UseRealTime()
        ->Unit(benchmark::kMillisecond);
}

}  // namespace
}  // namespace qwenrt

int main(int argc, char** argv) {
    using qwenrt::Isa;
    benchmark::Initialize(&argc, argv);
    if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
    for (const Isa isa : {Isa::avx512, Isa::avxvnni, Isa::avx2, Isa::neon, Isa::portable}) {
        if (qwenrt::cpu::supports(isa)) qwenrt::register_tier(isa);
    }
    benchmark::RunSpecifiedBenchmarks();
}
