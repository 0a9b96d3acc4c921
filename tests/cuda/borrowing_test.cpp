// Prompts on the GPU, through layers that the CPU holds.
#include "core/backend/host_weights.h"
#include "core/engine/helpers.h"
#include "core/engine/sequence.h"
#include "cuda/accuracy.h"
#include "cuda/cuda_device.h"
#include "reference/harness.h"
#include "reference/random_data.h"

namespace qwenrt::test {
namespace {

Model load_split(const std::string& path, GpuTier tier = GpuTier::automatic, CacheType cache = CacheType::f16) {
    return Model::load(path, {.context = 256,
                              .batch = 100,
                              .threads = 1,
                              .key_cache = cache,
                              .value_cache = cache,
                              .device = Device::cuda,
                              .gpu_layers = 1,
                              .main_gpu = 0,
                              .gpu_tier = tier});
}

std::vector<float> first_logits(Transformer& transformer) {
    const std::span<const float> logits = transformer.results().front().logits;
    return {logits.begin(), logits.end()};
}

double seconds_in(const Transformer& transformer, std::string_view activity) {
    const std::vector<OperationTime> times = transformer.profile();
    return std::ranges::find(times, activity, &OperationTime::name)->seconds;
}

TEST_CASE("borrowed weights of every type give the bits of loaded ones", "[memcheck]") {
    const TestGpu gpu = GENERATE(best_gpu(), TestGpu{best_gpu().name, GpuTier::dp4a});
    const Testbed testbed(gpu);
    const reference::DeviceUnderTest device = cuda_device(gpu, reference::Budget::small);
    const Batch batch = reference::plain_batch(0, 5);
    for (const TypeTraits& type : tensor_types) {
        DeviceShape shape = reference::smallest_shape(batch.rows());
        shape.width = round_up(288, type.block);
        shape.feed_forward = 256;
        shape.borrowed_bytes = 9 * MatrixShape{type.type, 256, shape.width}.bytes() / 2;  // the second is small
        reference::Random random(1);
        const auto matrix = [&](int rows, int columns) {
            return reference::random_matrix(random, {type.type, rows, columns});
        };
        const std::array sources{LinearSource{{matrix(256, shape.width), matrix(256, shape.width)},
                                              Epilogue::swiglu,
                                              reference::random_floats(random, shape.width)},
                                 LinearSource{{matrix(shape.width - 32, 256), matrix(32, 256)},
                                              Epilogue::add,
                                              {},
                                              0,
                                              reference::random_floats(random, shape.width)}};
        const std::vector<float> in = reference::random_floats(random, batch.tokens.size() * shape.width);

        const std::unique_ptr<Backend> cpu = make_cpu_backend(shape, reference::make_rope(32), Isa::portable, 1);
        const std::array lent{cpu->load(sources[0]), cpu->load(sources[1])};
        reference::Rig rig(device, shape);
        const auto borrow = [&](int index) {
            return rig.weights.emplace_back(rig.backend->borrow(static_cast<const HostLinear&>(*lent[index]))).get();
        };
        const auto multiply = [&](const Linear* gate_up, const Linear* down) {
            rig.executor->begin_step(batch);
            rig.executor->write(Buffer::residual, in);
            run_ops(*rig.executor, {LinearOp{Buffer::residual, gate_up, Buffer::intermediate},
                                    LinearOp{Buffer::intermediate, down, Buffer::residual}});
            const std::span<const float> out = rig.executor->read(Buffer::residual);
            return std::vector(out.begin(), out.end());
        };
        CHECK_NOTHROW(reference::expect_same_bits(device, type.name, multiply(borrow(0), borrow(1)),
                                                  multiply(&rig.load(sources[0]), &rig.load(sources[1]))));
    }
}

// The last rows are decoded by the CPU, over the keys and values that the GPU has sent back.
TEST_CASE("logits match transformers where prompts run through the CPU's layers on the GPU", "[memcheck]") {
    const auto [path, cache, tier] =
        GENERATE(table<std::string, CacheType, GpuTier>({{"data/tiny-mixed.gguf", CacheType::f16, GpuTier::automatic},
                                                         {"data/tiny-qwen3", CacheType::q8_0, GpuTier::automatic},
                                                         {"data/tiny-gptq4", CacheType::f16, GpuTier::automatic},
                                                         {"data/tiny-hunyuan", CacheType::q8_0, GpuTier::dp4a}}));
    const Testbed testbed(best_gpu());
    const Model model = load_split(path, tier, cache);
    REQUIRE(model.plan().streams_prompts);
    check_logits(model, path, 100, 40);
}

TEST_CASE("only a short prompt and decode rows use the CPU's kernels, and a prompt changes no decode row's bits") {
    const Testbed testbed(best_gpu());
    const Model model = load_split("data/tiny-qwen2.gguf");
    const auto decode_beside = [&](int prompt_rows) {
        Transformer transformer(model.impl().network, 1);
        const std::array<Page, 3> pages{0, 1, 2};
        Batch batch{.tokens = some_tokens(1 + prompt_rows),
                    .segments = {{RowKind::decode, 0, 1, 0, pages}},
                    .outputs = {{0, {.logits = true}}}};
        batch.tokens[0] = 7;
        if (prompt_rows > 0) batch.segments.push_back({RowKind::prompt, 1, prompt_rows, 0, std::span(pages).last(2)});
        REQUIRE(transformer.forward(batch, [] { return false; }));
        return first_logits(transformer);
    };
    CHECK((decode_beside(90) == decode_beside(0)));

    for (const int rows : {3, 90}) {
        Transformer transformer(model.impl().network, 1);
        Sequence sequence{.tokens = some_tokens(rows), .pages = {0, 1}};
        Batch batch;
        add_segment(batch, sequence, rows);
        REQUIRE(transformer.forward(batch, [] { return false; }));
        CHECK((seconds_in(transformer, "gate_up") > 0) == (rows == 3));
    }
}

TEST_CASE("a prompt that is stopped in a borrowed layer can be run again") {
    const Testbed testbed(best_gpu());
    const Model model = load_split("data/tiny-qwen2.gguf");
    const auto logits_after = [&](int stopped_steps) {
        Transformer transformer(model.impl().network, 1);
        Sequence sequence{.tokens = some_tokens(90), .pages = {1, 0}};
        Batch batch{.outputs = {{89, {.logits = true}}}};
        add_segment(batch, sequence, 90);
        for (int step = 0; step < stopped_steps; ++step) {
            CHECK_FALSE(transformer.forward(batch, [layer = 0, step]() mutable { return layer++ == step; }));
        }
        REQUIRE(transformer.forward(batch, [] { return false; }));
        return first_logits(transformer);
    };
    CHECK((logits_after(3) == logits_after(0)));
}

}  // namespace
}  // namespace qwenrt::test
