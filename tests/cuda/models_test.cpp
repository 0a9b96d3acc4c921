// Whole models on one GPU.
#include <cstdlib>
#include <future>

#include "core/engine/helpers.h"
#include "cuda/accuracy.h"
#include "cuda/cuda_backend.h"
#include "cuda/testbed.h"
#include "support/assigned_network.h"

namespace qwenrt::test {
namespace {

Model load_on_gpu(const std::string& path, int context = 256, CacheType cache = CacheType::f16,
                  GpuTier tier = GpuTier::automatic) {
    return Model::load(path, {.context = context,
                              .threads = 2,
                              .key_cache = cache,
                              .value_cache = cache,
                              .device = Device::cuda,
                              .gpu_layers = ModelOptions::all_layers,
                              .main_gpu = 0,
                              .gpu_tier = tier});
}

TEST_CASE("logits match transformers on every GPU", "[memcheck]") {
    const TestGpu gpu = GENERATE(from_range(all_gpus()));
    CAPTURE(gpu.name);
    const Testbed testbed(gpu);
    // The other GPUs run the same kernels within other limits.
    const bool thorough = std::ranges::count(tier_gpus(), gpu.name, &TestGpu::name) > 0;
    for (const char* path : {"data/tiny-qwen2", "data/tiny-llama.gguf", "data/tiny-mixed.gguf"}) {
        // The start-up check tries only the lengths of prompt that the context allows.
        check_logits(load_on_gpu(path, thorough ? 100 : 8), path, thorough ? 100 : 8);
    }
}

TEST_CASE("GPTQ and AWQ models match transformers on every tier", "[memcheck]") {
    const TestGpu gpu = GENERATE(from_range(tier_gpus()));
    CAPTURE(gpu.name);
    const Testbed testbed(gpu);
    for (const char* path : {"data/tiny-gptq4", "data/tiny-gptq8", "data/tiny-awq"}) {
        check_logits(load_on_gpu(path, 64, CacheType::f16, gpu.tier), path, 20);
    }
}

TEST_CASE("an FP8 model matches transformers", "[memcheck]") {
    const Testbed testbed(best_gpu());
    check_logits(load_on_gpu("data/tiny-fp8", 32), "data/tiny-fp8", 20);
}

// Not on tiny-qwen2, whose expected logits carry the large error that its key biases cause in a 16-bit cache.
TEST_CASE("logits match transformers with QK-norm, over either cache type", "[memcheck]") {
    const Testbed testbed(best_gpu());
    for (const char* path : {"data/tiny-qwen3", "data/tiny-hunyuan"}) {
        for (const CacheType cache : {CacheType::f16, CacheType::q8_0})
            check_logits(load_on_gpu(path, 256, cache), path);
    }
}

TEST_CASE("80 streams each say what they would alone") {
    const Testbed testbed(best_gpu());
    const Model model =
        Model::load("data/tiny-qwen3",
                    {.context = page_tokens, .cache_tokens = 80 * page_tokens, .parallel = 80, .device = Device::cuda});
    // A prompt of one token is computed by the kernels that compute it alone.
    const auto prompt = [](int stream) { return std::vector<Token>{10 + stream}; };
    Engine crowded(model);
    std::vector<RequestId> ids;
    for (int stream = 0; stream < 80; ++stream) ids.push_back(crowded.submit(prompt(stream), sampled(3, stream)));
    crowded.step();
    CHECK(crowded.status().running == 80);
    const auto results = drain(crowded);
    Engine alone(model);
    for (const int stream : {0, 63, 79})
        CHECK(results.at(ids[stream]).tokens == alone.generate(prompt(stream), sampled(3, stream)).tokens);
}

TEST_CASE("weights take at most 3% more than in their file") {
    const Footprint footprint = cuda::footprint({.tier = GpuTier::bf16});
    for (const TypeTraits& type : tensor_types) {
        for (const int columns : {576, 896, 960, 1056, 1120, 3584}) {
            if (columns % type.block != 0) continue;
            const MatrixShape matrix{type.type, 1536, columns};
            CAPTURE(type.name, columns);
            CHECK(static_cast<double>(footprint.weight_bytes(matrix)) <= 1.03 * static_cast<double>(matrix.bytes()));
        }
    }
}

TEST_CASE("a chat gives the answer that the model knows by heart", "[memcheck]") {
    const Testbed testbed(best_gpu());
    Engine engine(load_on_gpu("data/tiny-qwen2.gguf"));
    CHECK(engine.chat({{"user", "Hello"}}, greedy).text == "Hello! How can I help you today?");
}

TEST_CASE("speculation changes no token") {
    const Testbed testbed(best_gpu());
    const Model model = load_on_gpu("data/tiny-llama.gguf");
    GenerateOptions options{.sampling = {.temperature = 0.0F}, .max_tokens = 40, .ignore_eos = true};
    const Result speculated = Engine(model).generate(some_tokens(50), options);
    options.speculate = false;
    CHECK(speculated.tokens == Engine(model).generate(some_tokens(50), options).tokens);
    CHECK(speculated.speculated_tokens > 0);
}

TEST_CASE("a request with a neighbour does not speculate") {
    const Testbed testbed(best_gpu());
    Engine engine(load_on_gpu("data/tiny-llama.gguf"));
    GenerateOptions options{.sampling = {.temperature = 0.0F}, .max_tokens = 40, .ignore_eos = true};
    const RequestId first = engine.submit(some_tokens(50), options);
    options.speculate = false;
    engine.submit(some_tokens(50), options);
    CHECK(drain(engine).at(first).speculated_tokens == 0);
}

TEST_CASE("engines on two threads repeat what one does alone") {
    const Testbed testbed(best_gpu());
    const Model model = load_on_gpu("data/tiny-llama.gguf");
    const auto generate = [&](int seed) {
        return Engine(model).generate(some_tokens(9, seed), sampled(6, seed)).tokens;
    };
    const std::array alone{generate(0), generate(1)};
    auto other = std::async(std::launch::async, generate, 1);
    CHECK(generate(0) == alone[0]);
    CHECK(other.get() == alone[1]);
}

TEST_CASE("memory stays flat over many requests, and returns with the model") {
    const Testbed testbed(best_gpu());
    const auto serve = [](Engine& engine, int first, int count) {
        for (int request = first; request < first + count; ++request) {
            engine.submit(some_tokens(2 + request % 7, request % 100), sampled(2 + request % 3, request));
            if (request % 4 == 3) REQUIRE(drain(engine).size() == 4);
        }
    };
    // The driver keeps the kernels that it has loaded, and cuBLAS's for each shape. The steps repeat after 84 requests.
    const bool is_full = default_budget() == reference::Budget::full;
    {
        Engine first_use(load_on_gpu("data/tiny-llama.gguf"));
        serve(first_use, 0, is_full ? 84 : 12);
    }
    const std::uint64_t before = testbed.used_bytes();
    {
        Engine engine(load_on_gpu("data/tiny-llama.gguf", 1024));
        serve(engine, 0, is_full ? 84 : 12);
        const std::uint64_t serving = testbed.used_bytes();
        CHECK(serving > before);
        serve(engine, 84, is_full ? 3000 : 36);
        CHECK(testbed.used_bytes() == serving);
    }
    CHECK(testbed.used_bytes() == before);
}

// A real GPU allocates in pieces of 2 MiB, so this needs a model of real size.
TEST_CASE("the plan is within 5% of what the model in QWENRT_TEST_MODEL uses", "[.][plan]") {
    const char* path = std::getenv("QWENRT_TEST_MODEL");
    REQUIRE(path != nullptr);
    const Testbed testbed(best_gpu());
    const std::uint64_t before = testbed.used_bytes();
    Engine engine(load_on_gpu(path, 4096));
    engine.generate(some_tokens(2), sampled(2, 1));
    const auto used = static_cast<double>(testbed.used_bytes() - before);
    CHECK(static_cast<double>(engine.model().plan().devices.back().bytes()) == Approx(used).epsilon(0.05));
}

TEST_CASE("logits match transformers with blocks on the CPU and the GPU in turn") {
    const Testbed testbed(best_gpu());
    const char* path = "data/tiny-qwen2.gguf";
    const int gpu_parity = GENERATE(0, 1);
    const Network network = load_assigned(
        path, {.threads = 1, .device = Device::cuda},
        [&](int block, const Budgets& found) { return block % 2 == gpu_parity ? &found.gpus.at(0) : &found.cpu; });
    check_logits(network, path, 0.03, 13, 10, /*outputs_from=*/7);
}

TEST_CASE("a mask that is filled after a step was launched binds its candidates") {
    const Testbed testbed(best_gpu());
    const Model model = load_on_gpu("data/tiny-llama.gguf");
    Transformer transformer(model.impl().network, 1);
    const std::array<Page, 1> pages{0};
    std::vector<std::uint32_t> mask(mask_words(model.info().vocabulary_rows));
    // The second step replays the first one's graph.
    for (const Token token : {41, 300}) {
        const Batch batch{.tokens = {7},
                          .segments = {{RowKind::decode, 0, 1, 0, pages}},
                          .outputs = {{0, {.top_k = 5, .real_tokens = 320, .allowed = mask}}}};
        REQUIRE(transformer.forward(batch, [] { return false; }));
        add_token(mask, token);
        const std::vector<Candidate> best = transformer.results().front().candidates.best;
        REQUIRE(best.size() == 1);
        CHECK(best.front().token == token);
        remove_token(mask, token);
    }
}

TEST_CASE("vectors match the CPU's") {
    const Testbed testbed(best_gpu());
    const std::vector texts{some_tokens(3), some_tokens(9, 1)};
    const Result on_gpu = Engine(load_on_gpu("data/tiny-qwen3")).embed_tokens(texts);
    const Result on_cpu = Engine(load("data/tiny-qwen3")).embed_tokens(texts);
    for (const int text : {0, 1}) CHECK(relative_error(on_gpu.vectors.at(text), on_cpu.vectors.at(text)) < 0.03);
}

}  // namespace
}  // namespace qwenrt::test
