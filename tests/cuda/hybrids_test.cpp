// Whole models with DeltaNet layers. tiny-qwen35 has four layers, of which the first and the third are recurrent.
#include "core/backend/buffer_sizes.h"
#include "core/engine/helpers.h"
#include "core/model/loading/self_check.h"
#include "cuda/accuracy.h"
#include "cuda/cuda_device.h"
#include "reference/harness.h"
#include "reference/random_data.h"
#include "support/assigned_network.h"
#include "support/mtp_logits.h"

namespace qwenrt::test {
namespace {

constexpr const char* qwen35 = "data/tiny-qwen35.gguf";

Model load_hybrid(const char* path, int gpu_layers, int context, GpuTier tier = GpuTier::automatic) {
    return Model::load(path, {.context = context,
                              .threads = 1,
                              .device = Device::cuda,
                              .gpu_layers = gpu_layers,
                              .main_gpu = 0,
                              .gpu_tier = tier});
}

TEST_CASE("a hybrid's mixers write the operand that the next product would have made", "[memcheck][racecheck]") {
    const Testbed testbed(best_gpu());
    const reference::DeviceUnderTest device = cuda_device(best_gpu(), reference::Budget::small);
    const bool is_recurrent = GENERATE(false, true);
    DeviceShape shape = reference::smallest_shape(132);
    shape.head_size = 64;
    shape.pages = 4;
    shape.layers = is_recurrent ? 0 : 1;
    shape.gates_attention = true;
    shape.delta_net = {is_recurrent ? 1 : 0, 1, 2, 32};
    shape.states = 2;
    const BufferWidths widths(shape);
    reference::Random random(1);
    const auto floats = [&](int count) { return reference::random_floats(random, count); };
    reference::Rig rig(device, shape);
    const auto attention = rig.backend->load_attention({});
    const auto net = rig.backend->load_delta_net(
        {floats(convolution_taps * shape.delta_net.channels()), {-0.1F, -1}, floats(2), floats(32), 1e-6F});
    const Op mixer = is_recurrent ? Op{DeltaNetOp{0, net.get()}} : Op{AttentionOp{0, attention.get()}};
    const MatrixShape matrix{TensorType::q8_0, shape.width, widths[Buffer::heads]};
    const LinearOp product{Buffer::heads, &rig.load({{reference::random_matrix(random, matrix)}}), Buffer::residual};

    // One for each kernel of products.
    for (const int rows : {5, 20, 130}) {
        const std::array<Page, 4> pages{0, 1, 2, 3};
        const Batch batch{some_tokens(2 + rows),
                          {{RowKind::decode, 0, 2, 0, std::span(pages).last(1), {0, 0, 1}},
                           {RowKind::prompt, 2, rows, 0, pages, {1, 0, rows}}}};
        const std::vector<float> in = floats(batch.rows() * widths[Buffer::qkv]);
        const auto run = [&](const std::vector<std::vector<Op>>& lists) {
            rig.executor->begin_step(batch);
            rig.executor->write(Buffer::qkv, in);
            for (const std::vector<Op>& ops : lists) run_ops(*rig.executor, ops);
            const std::span<const float> out = rig.executor->read(Buffer::residual);
            return std::vector(out.begin(), out.end());
        };
        const std::vector<float> fused = run({{mixer, product}});
        CHECK_NOTHROW(reference::expect_same_bits(device, "mixer and product", fused, run({{mixer}, {product}})));
    }
}

TEST_CASE("the start-up check passes with a real hybrid's heads") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    const Testbed testbed(gpu);
    const DeviceShape model{.heads = 4,
                            .kv_heads = 2,
                            .head_size = 256,
                            .qk_norm = QkNorm::before_rope,
                            .gates_attention = true,
                            .delta_net = {48, 16, 48, 128}};
    const auto cpu = [](const DeviceShape& shape, const Rope& rope) {
        return make_cpu_backend(shape, rope, Isa::portable, 1);
    };
    CHECK_NOTHROW(self_check(cuda_device(gpu, reference::Budget::small).make_backend, cpu, model, {}));
}

TEST_CASE("a hybrid's logits match transformers on every tier", "[memcheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    CAPTURE(gpu.name);
    const Testbed testbed(gpu);
    // The folder and the GGUF file pair value heads with key heads differently.
    const char* path = gpu.tier == GpuTier::automatic ? qwen35 : "data/tiny-qwen35";
    check_logits(load_hybrid(path, ModelOptions::all_layers, 32, gpu.tier), path, 32, 20);
}

TEST_CASE("a hybrid with experts runs whole on the GPU") {
    const Testbed testbed(best_gpu());
    const char* path = GENERATE("data/tiny-qwen35moe.gguf", "data/tiny-qwen3next");
    const Network network = load_assigned(path, {.threads = 1, .device = Device::cuda, .gpu_tier = GpuTier::ampere},
                                          [](int /*block*/, const Budgets& found) { return &found.gpus.at(0); });
    check_logits(network, path, 0.005, 13, 10);
}

TEST_CASE("the MTP block's logits match PyTorch's in each layout of weights", "[memcheck]") {
    const Testbed testbed(best_gpu());
    // With one layer, the embedding is the CPU's.
    const auto [layers, tier, type] = GENERATE(table<int, GpuTier, Quantize>({{4, GpuTier::automatic, Quantize::none},
                                                                              {4, GpuTier::automatic, Quantize::q8_0},
                                                                              {1, GpuTier::dp4a, Quantize::q8_0}}));
    const Model model = Model::load(qwen35, {.context = 2 * page_tokens,
                                             .threads = 1,
                                             .quantize = type,
                                             .device = Device::cuda,
                                             .gpu_layers = layers,
                                             .main_gpu = 0,
                                             .gpu_tier = tier});
    check_mtp_logits(model.impl().network, type == Quantize::none ? tolerance_for(model, qwen35) : 0.1);
}

TEST_CASE("a GPU drafts with an MTP block, or with a draft model beside it") {
    const Testbed testbed(best_gpu());
    const char* path = "data/scripted-mtp.gguf";
    Model model = Model::load(path, {.context = 128,
                                     .threads = 1,
                                     .device = Device::cuda,
                                     .main_gpu = 0,
                                     .draft_model = GENERATE_COPY(as<const char*>{}, "", path)});
    const_cast<Model::Impl&>(model.impl()).draft_costs.pass = 0.1;  // as for a model of many layers
    const Result result = Engine(model).generate({40, 41}, {.sampling = {.temperature = 0.0F}, .max_tokens = 10});
    CHECK(result.text == "w0 w1 w2 w3 w4 w5 w6 w7 w8 w9");
    CHECK(result.speculated_tokens >= 6);
}

// The last rows are decoded by the CPU, from the states that the GPU has sent back.
TEST_CASE("a hybrid's prompts run through the CPU's layers on the GPU", "[memcheck]") {
    const Testbed testbed(best_gpu());
    // With one layer, the GPU has no states of its own.
    const auto [layers, tier] = GENERATE(table<int, GpuTier>({{1, GpuTier::automatic}, {2, GpuTier::dp4a}}));
    const Model model = load_hybrid(qwen35, layers, 64, tier);
    REQUIRE(model.plan().streams_prompts);
    check_logits(model, qwen35, 53, 25);
}

TEST_CASE("a hybrid's logits match transformers where the GPU has only one kind of block") {
    const Testbed testbed(best_gpu());
    // The recurrent mixers, or those with attention.
    const int first = GENERATE(1, 3);
    const Network network = load_assigned(
        qwen35, {.threads = 1, .device = Device::cuda},
        [&](int block, const Budgets& found) { return block % 4 == first ? &found.gpus.at(0) : &found.cpu; });
    check_logits(network, qwen35, 0.03, 13, 10, /*outputs_from=*/7);
}

TEST_CASE("on a hybrid, drafts and neighbours change no token, and a cache hit goes on from a saved state") {
    const Testbed testbed(best_gpu());
    const Model model = load_hybrid(qwen35, GENERATE(int{ModelOptions::all_layers}, 2), 2 * page_tokens);
    GenerateOptions options{
        .sampling = {.temperature = 0.0F, .presence_penalty = 0.0F}, .max_tokens = 16, .ignore_eos = true};
    // With two tokens to choose from, some drafts are right and some wrong.
    options.logit_bias = {{8, 100.0F}, {9, 100.0F}};
    std::vector<Token> prompt{8, 9, 9, 8, 8, 8, 9, 9, 9, 8, 9, 8};
    Engine engine(model);
    const Result speculated = engine.generate(prompt, options);
    CHECK(speculated.speculated_tokens > 0);

    options.speculate = false;
    Engine crowded(model);
    const RequestId id = crowded.submit(prompt, options);
    crowded.step();
    crowded.submit(some_tokens(9, 1), options);
    CHECK(drain(crowded).at(id).tokens == speculated.tokens);

    // It parts from the prompt within the rows by which the saved state lags.
    prompt.back() = 5;
    prompt.insert(prompt.end(), {6, 7});
    options = sampled(4, 1);
    const Result hit = engine.generate(prompt, options);
    CHECK(hit.cached_tokens == 11);
    CHECK(hit.tokens == Engine(model).generate(prompt, options).tokens);
}

}  // namespace
}  // namespace qwenrt::test
