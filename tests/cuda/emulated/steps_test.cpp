// What a step costs in launches, copies and waits, which the emulator can count.
#include "core/engine/helpers.h"
#include "core/engine/sequence.h"
#include "cuda/accuracy.h"
#include "cuda/emulated/checked_machine.h"

namespace qwenrt::test {
namespace {

using emulator::Counters;

// Tied, with 3 layers and heads of 64.
constexpr const char* qwen2 = "data/tiny-qwen2.gguf";

emulator::GpuProfile small_h100() {
    emulator::GpuProfile gpu = emulator::gpus::sm_90;
    gpu.multiprocessors = 1;
    return gpu;
}

Model load_quantized(const char* path, int context = 256, int gpu_layers = ModelOptions::automatic) {
    return Model::load(path, {.context = context,
                              .threads = 1,
                              .quantize = Quantize::q4_0,
                              .device = Device::cuda,
                              .gpu_layers = gpu_layers});
}

Batch prompt_of(const Sequence& sequence) {
    Batch batch{.outputs = {{sequence.size() - 1, {.logits = true}}}};
    add_segment(batch, sequence, sequence.size());
    return batch;
}

TEST_CASE("a decode step is one graph and one wait, with five kernels a layer") {
    const CheckedMachine machine({.gpus = {small_h100()}});
    // The second model has one layer on the CPU, and its heads of 32 take RoPE, attention, a join and an operand.
    // The third has such heads too, and experts: four kernels take the place of two. A shared one adds two.
    const auto [path, kernels] = GENERATE(table<const char*, int>({{qwen2, 2 + 3 * 5 + 3},
                                                                   {"data/tiny-llama.gguf", 1 + 8 + 3},
                                                                   {"data/tiny-qwen3moe.gguf", 2 + 2 * 10 + 3},
                                                                   {"data/tiny-qwen2moe.gguf", 2 + 2 * 12 + 3}}));
    Engine engine(
        load_quantized(path, 256, std::string_view(path).ends_with("llama.gguf") ? 1 : ModelOptions::all_layers));
    GenerateOptions options = sampled(8, 1);
    options.sampling.repeat_penalty = 1.1F;
    options.sampling.top_k = 20;
    options.speculate = false;
    engine.submit(some_tokens(5), options);
    for (int step = 0; step < 2; ++step) engine.step();

    const Counters before = machine.counters();
    for (int step = 0; step < 3; ++step) engine.step();
    const Counters after = machine.counters();
    CHECK(after.graph_launches - before.graph_launches == 3);
    CHECK(after.waits - before.waits == 3);
    CHECK(after.kernels_run - before.kernels_run == 3 * kernels);
    CHECK(after.kernels_launched == before.kernels_launched);
    CHECK(after.pageable_copies == before.pageable_copies);
}

TEST_CASE(
    "between the CPU's experts, each stage of a decode step is a graph, and all keep theirs for many row counts") {
    const CheckedMachine machine({.gpus = {small_h100()}});
    constexpr int stages = 3;
    constexpr int most_rows = 28;  // together, more than one stage may keep
    const Model model =
        Model::load("data/tiny-qwen3moe.gguf",
                    {.context = page_tokens, .threads = 1, .device = Device::cuda, .cpu_expert_layers = 2});
    Transformer transformer(model.impl().network, 1);
    const std::array<Page, 1> pages{0};
    const auto decode = [&](int rows) {
        const Batch batch{
            some_tokens(rows), {{RowKind::decode, 0, rows, 0, pages}}, {{0, {.top_k = 1, .real_tokens = 9}}}};
        REQUIRE(transformer.forward(batch, [] { return false; }));
    };
    for (int rows = 1; rows <= most_rows; ++rows) decode(rows);

    const Counters before = machine.counters();
    decode(1);
    const Counters after = machine.counters();
    CHECK(after.graph_launches - before.graph_launches == stages);
    CHECK(after.waits - before.waits == stages);
    CHECK(after.kernels_launched == before.kernels_launched);
    CHECK(after.pageable_copies == before.pageable_copies);
}

TEST_CASE("one graph serves a hybrid's decode rows in any slots and segments, and its memory is as planned") {
    const CheckedMachine machine({.gpus = {small_h100()}});
    const Model model = load_quantized("data/tiny-qwen35.gguf", 2 * page_tokens, GENERATE(4, 2));
    CHECK(static_cast<double>(model.plan().devices.back().bytes()) == Approx(machine.used_bytes(0)).epsilon(0.05));
    Transformer transformer(model.impl().network, 1);
    const std::array<Page, 2> pages{0, 1};
    const auto decode = [&](std::vector<Segment> segments) {
        const Batch batch{some_tokens(2), std::move(segments), {{0, {.logits = true}}, {1, {.logits = true}}}};
        REQUIRE(transformer.forward(batch, [] { return false; }));
        const std::span<const float> logits = transformer.results().back().logits;
        return std::vector(logits.begin(), logits.end());
    };
    const std::vector<float> drafted = decode({{RowKind::decode, 0, 2, 0, pages, {3, 0, 0}}});
    const int graphs = machine.counters().graphs_built;
    CHECK((drafted == decode({{RowKind::decode, 0, 1, 0, std::span(pages).last(1), {1, 0, 1}},
                              {RowKind::decode, 1, 1, 1, pages, {3, 0, 2}}})));
    CHECK(machine.counters().graphs_built == graphs);
}

TEST_CASE("in a prompt, the host is one layer ahead of the GPU and no more") {
    const CheckedMachine machine({.gpus = {small_h100()}});
    const Model model = load_quantized(qwen2);
    Transformer transformer(model.impl().network, 1);
    const Sequence sequence{.tokens = some_tokens(20), .pages = {0}};
    std::vector<Counters> at_layers;
    REQUIRE(transformer.forward(prompt_of(sequence), [&] {
        at_layers.push_back(machine.counters());
        return false;
    }));
    REQUIRE(at_layers.size() == 3);
    // The emulator runs only what the host has waited for.
    for (const int layer : {1, 2})
        CHECK(at_layers[layer].kernels_run ==
              at_layers[0].kernels_run + 1 + (at_layers[layer - 1].kernels_launched - at_layers[0].kernels_launched));
}

TEST_CASE("a long prompt is one step, whose quantized weights go to cuBLAS except on a GeForce") {
    emulator::GpuProfile gpu = small_h100();
    const bool is_geforce = GENERATE(false, true);
    if (is_geforce) gpu.name = "NVIDIA GeForce RTX 5090";
    const CheckedMachine machine({.gpus = {gpu}});
    const Model model = load_quantized(qwen2, 4096);
    CHECK(model.plan().batch == 2048);
    Transformer transformer(model.impl().network, 1);
    const Sequence sequence{.tokens = some_tokens(130), .pages = {0, 1, 2}};
    const int before = machine.counters().cublas_products;
    REQUIRE(transformer.forward(prompt_of(sequence), [] { return false; }));
    CHECK(machine.counters().cublas_products - before == (is_geforce ? 0 : 4 + 4 + 1));
}

TEST_CASE("borrowed weights cross the bus from pinned memory, and still do where the system pins none") {
    const bool can_register = GENERATE(true, false);
    const CheckedMachine machine({.gpus = {small_h100()}, .can_register = can_register});
    const Model model = Model::load(qwen2, {.context = 128, .threads = 1, .gpu_layers = 1});
    CHECK_THAT(model.plan().summary, ContainsSubstring("prompts run on cuda:0 through the CPU's layers too"));
    CHECK(static_cast<double>(model.plan().devices.back().bytes()) == Approx(machine.used_bytes(0)).epsilon(0.05));
    Transformer transformer(model.impl().network, 1);
    const Sequence sequence{.tokens = some_tokens(30), .pages = {0}};
    const int before = machine.counters().pageable_copies;
    REQUIRE(transformer.forward(prompt_of(sequence), [] { return false; }));
    CHECK(machine.counters().pageable_copies - before == (can_register ? 0 : 2 * 4));
    check_logits(model, qwen2, 33);
}

}  // namespace
}  // namespace qwenrt::test
