// What only an emulated machine can arrange: other orders, several GPUs, missing parts and failures.
#include <cstdlib>

#include "core/engine/helpers.h"
#include "cuda/accuracy.h"
#include "cuda/cuda_device.h"
#include "cuda/emulated/checked_machine.h"

namespace qwenrt::test {
namespace {

using namespace emulator::gpus;
using emulator::GpuProfile;
using emulator::Order;

constexpr const char* tied_model = "data/tiny-qwen2.gguf";    // 3 layers
constexpr const char* untied_model = "data/tiny-llama.gguf";  // 2 layers

ModelOptions with_defaults(ModelOptions options = {}) {
    options.context = options.context == 0 ? 128 : options.context;
    options.batch = 16;
    options.threads = 1;
    return options;
}

// As "cpu=1 cuda:0=2".
std::string layers_of(const Plan& plan) {
    std::string text;
    for (const DevicePlan& device : plan.devices) {
        text += (text.empty() ? "" : " ") + device.name + "=" + std::to_string(device.layers);
    }
    return text;
}

// What a GPU needs for so many layers and the head, with room to borrow the other layers.
std::uint64_t bytes_for(const char* path, int layers, int context = 0) {
    const CheckedMachine machine({.gpus = {sm_86}});
    return Model::plan(path, with_defaults({.context = context, .gpu_layers = layers})).devices.back().bytes();
}

GpuProfile with_room_for(GpuProfile gpu, std::uint64_t bytes) {
    gpu.memory_bytes = bytes + bytes / 14;  // the planner keeps a sixteenth free
    return gpu;
}

// Blocks with nothing to do cost the emulator time.
GpuProfile with_one_multiprocessor(GpuProfile gpu) {
    gpu.multiprocessors = 1;
    return gpu;
}

TEST_CASE("the order of threads and blocks changes no bit") {
    GpuProfile gpu = GENERATE(t1000, sm_75, sm_86, sm_90);
    if (gpu.architecture >= 80) gpu.multiprocessors = 3;
    std::vector<float> first;
    for (const Order order : {Order::forward, Order::reversed, Order::shuffled}) {
        CAPTURE(gpu.name, order);
        const CheckedMachine machine({.gpus = {gpu}, .order = order, .seed = 7});
        const reference::DeviceUnderTest device = cuda_device({gpu.name}, reference::Budget::small);
        const std::vector<float> logits = reference::sample_logits(device, TensorType::q5_1);
        if (first.empty()) first = logits;
        CHECK((logits == first));
        CHECK(machine.counters().graph_launches > 0);
        if (order == Order::shuffled) continue;  // the other tests' order
        CHECK_NOTHROW(reference::check_copy_page(device));
        CHECK_NOTHROW(reference::check_mixed_linear(device));
        if (gpu.architecture == 90) CHECK_NOTHROW(reference::check_delta_net(device));
    }
}

TEST_CASE("layers split over the CPU and two GPUs, within the plan") {
    struct Split {
        const char* path;
        ModelOptions options;
        std::string layers;
    };
    const Split split = GENERATE(
        Split{tied_model, {}, "cuda:1=3"},  // the GPU with most free memory
        Split{untied_model, {.main_gpu = 0}, "cuda:0=2"}, Split{tied_model, {.gpu_layers = 1}, "cpu=2 cuda:1=1"},
        Split{tied_model, {.gpu_layers = 2, .tensor_split = {1, 1}}, "cpu=1 cuda:0=1 cuda:1=1"},
        Split{"data/tiny-mixed.gguf", {.main_gpu = 0, .tensor_split = {2, 1}}, "cpu=0 cuda:1=1 cuda:0=2"});
    const CheckedMachine machine({.gpus = {with_one_multiprocessor(t1000), with_one_multiprocessor(sm_90)}});
    const Model model = Model::load(split.path, with_defaults(split.options));
    CHECK(layers_of(model.plan()) == split.layers);

    std::array<double, 2> planned{};
    for (const DevicePlan& device : model.plan().devices) {
        if (device.name != "cpu") planned.at(device.name.back() - '0') = static_cast<double>(device.bytes());
    }
    for (const int gpu : {0, 1}) CHECK(planned[gpu] == Approx(machine.used_bytes(gpu)).epsilon(0.05));
    check_logits(model, split.path, 24);
}

TEST_CASE("experts split over the CPU and two GPUs, within the plan") {
    const char* path = "data/tiny-qwen3next.gguf";
    const CheckedMachine machine({.gpus = {with_one_multiprocessor(t1000), with_one_multiprocessor(sm_90)}});
    // The first GPU streams experts between the second one's mixers too.
    const Model model =
        Model::load(path, {.context = 128, .batch = 40, .threads = 1, .tensor_split = {1, 2}, .cpu_expert_layers = 2});
    REQUIRE(layers_of(model.plan()) == "cpu=0 cuda:0=1 cuda:1=2");
    CHECK(model.plan().streams_prompts);
    for (const int gpu : {0, 1})
        CHECK(static_cast<double>(model.plan().devices[1 + gpu].bytes()) ==
              Approx(machine.used_bytes(gpu)).epsilon(0.05));
    check_logits(model, path, 28, 25);  // at position 29, two experts nearly tie
}

TEST_CASE("small GPUs take what fits, and the CPU the rest") {
    const auto [gpus, layers] =
        GENERATE(table<int, std::string>({{1, "cpu=2 cuda:0=1"}, {2, "cpu=0 cuda:1=1 cuda:0=2"}}));
    const GpuProfile gpu = with_room_for(sm_86, bytes_for(tied_model, 1, 32768));
    const CheckedMachine machine({.gpus = std::vector(gpus, gpu)});
    const Model model = Model::load(tied_model, with_defaults({.context = 32768}));
    CAPTURE(model.plan().summary);
    CHECK(layers_of(model.plan()) == layers);
    CHECK(model.plan().streams_prompts == (gpus == 1));
    if (gpus == 1) CHECK_THAT(model.plan().summary, ContainsSubstring("no further layer fits"));
    check_logits(model, tied_model, 20);
}

TEST_CASE("a GPU with less memory than it reported gets a smaller plan") {
    const std::uint64_t all_layers = bytes_for(tied_model, 3, 4096);
    CheckedMachine machine({.gpus = {sm_86}});
    machine.withhold(0, sm_86.memory_bytes - all_layers + all_layers / 20);
    const Model model = Model::load(tied_model, with_defaults({.context = 4096}));
    CHECK(layers_of(model.plan()) == "cpu=2 cuda:0=1");
    CHECK_THAT(model.plan().summary, ContainsSubstring("ran out of memory"));
    check_logits(model, tied_model, 8);
}

TEST_CASE("an allocation that fails at any point of loading leads to another plan, and leaks nothing") {
    CheckedMachine machine({.gpus = {with_one_multiprocessor(sm_90)}});
    const ModelOptions options = with_defaults({.context = 1024});
    Model::load(untied_model, options);
    const int allocations = machine.counters().allocations;
    const int graphs = machine.counters().graphs_built;
    int smaller_plans = 0;
    for (int successes = 0; successes < allocations; ++successes) {
        CAPTURE(successes);
        machine.fail_allocation_after(successes);
        {
            const Model model = Model::load(untied_model, options);
            if (model.plan().summary.find("ran out of memory") != std::string::npos) ++smaller_plans;
            check_logits(model, untied_model, 1);
        }
        REQUIRE(machine.counters().live_objects == 0);
    }
    // Plain launches take over from a graph.
    CHECK(smaller_plans == allocations - 2 * graphs);
}

TEST_CASE("an allocation that fails in an engine is an error, after which the model still serves") {
    CheckedMachine machine({.gpus = {with_one_multiprocessor(sm_90)}});
    const Model model = Model::load(untied_model, with_defaults({.quantize = Quantize::q8_0}));
    const auto generate = [&] { return Engine(model).generate(some_tokens(3), sampled(2, 1)).tokens; };
    const std::vector<Token> expected = generate();  // uses up the executor that loading reserved
    const emulator::Counters before = machine.counters();
    generate();
    const int allocations = machine.counters().allocations - before.allocations;
    constexpr int for_the_graph = 2;  // the last ones; without them, the step's kernels are launched one by one
    REQUIRE(allocations > for_the_graph);
    for (int successes = 0; successes < allocations; ++successes) {
        CAPTURE(successes);
        machine.fail_allocation_after(successes);
        if (successes < allocations - for_the_graph) {
            CHECK(fails_with(ErrorCode::out_of_memory, generate));
        } else {
            CHECK(generate() == expected);
        }
        CHECK(machine.counters().live_objects == before.live_objects);
    }
    CHECK(generate() == expected);
}

TEST_CASE("an unusable GPU is named, and is an error only where a GPU was required") {
    GpuProfile broken = sm_86;
    broken.miscomputes = true;
    const auto [setup, reason] = GENERATE_COPY(table<emulator::Setup, std::string>({
        {{.driver_version = emulator::no_driver}, "no NVIDIA driver"},
        {{.gpus = {sm_86}, .driver_version = emulator::old_driver}, "driver is too old"},
        {emulator::Setup{}, "lists no GPU"},
        {{.gpus = {too_old}}, "GPU is too old"},
        {{.gpus = {broken}}, "failed the start-up check"},
    }));
    const CheckedMachine machine(setup);
    const Model model = Model::load(untied_model, with_defaults());
    CHECK(layers_of(model.plan()) == "cpu=2");
    CHECK_THAT(model.plan().summary, ContainsSubstring(reason));
    CHECK_THROWS_WITH(Model::load(untied_model, with_defaults({.device = Device::cuda})), ContainsSubstring(reason));
}

TEST_CASE("a GPU that fails its check leaves the model to a sound one") {
    GpuProfile broken = sm_90;
    broken.miscomputes = true;
    const CheckedMachine machine({.gpus = {broken, t1000}});
    const Model model = Model::load(tied_model, with_defaults());
    CHECK(layers_of(model.plan()) == "cuda:1=3");
    CHECK(machine.used_bytes(0) == 0);
}

TEST_CASE("a tier that fails its check gives way to the one before it, unless it was asked for") {
    GpuProfile broken = with_one_multiprocessor(sm_90);
    broken.miscomputes_bf16 = true;
    const CheckedMachine machine({.gpus = {broken}});
    std::string log;
    const auto on_log = [&](LogLevel level, std::string_view line) { log += level == LogLevel::warning ? line : ""; };
    ModelOptions options = with_defaults({.quantize = Quantize::q8_0, .device = Device::cuda, .on_log = on_log});
    const Model model = Model::load(tied_model, options);
    CHECK_THAT(log, ContainsSubstring("cuda:0 falls back from its bf16 tier to ampere: it failed the start-up check"));
    CHECK_THAT(model.plan().summary,
               ContainsSubstring("3 of 3 layers on cuda:0 (NVIDIA H100 80GB HBM3, sm_90, ampere)"));
    CHECK(Engine(model).chat({{"user", "Hello"}}, greedy).text == "Hello! How can I help you today?");

    options.gpu_tier = GpuTier::bf16;
    CHECK_THROWS_WITH(Model::load(tied_model, options), ContainsSubstring("failed the start-up check"));
    options.gpu_tier = GpuTier::turing;
    CHECK_THROWS_WITH(Model::load(tied_model, options), ContainsSubstring("one of bf16, ampere, dp4a"));
}

TEST_CASE("asking for the CPU never touches the driver") {
    const CheckedMachine machine({.gpus = {sm_90}});
    const auto run = [](const ModelOptions& options) {
        Model::plan(tied_model, with_defaults(options));
        check_logits(Model::load(tied_model, with_defaults(options)), tied_model, 8);
    };
    run({.device = Device::cpu});
    run({.gpu_layers = 0});
    setenv("QWENRT_DEVICE", "cpu", 1);
    CHECK_NOTHROW(run({}));
    list_devices();
    unsetenv("QWENRT_DEVICE");
    CHECK(machine.counters().runtime_calls == 0);
}

TEST_CASE("cuBLAS multiplies the 16-bit types that a GPU has tensor cores for") {
    const auto [gpu, path, uses_cublas] = GENERATE(table<GpuProfile, const char*, bool>({{t1000, untied_model, false},
                                                                                         {sm_75, untied_model, true},
                                                                                         {sm_75, tied_model, false},
                                                                                         {sm_80, tied_model, true}}));
    const CheckedMachine machine({.gpus = {gpu}});
    const Model model =
        Model::load(path, with_defaults({.gpu_tier = gpu.architecture < 80 ? GpuTier::automatic : GpuTier::ampere}));
    const int while_loading = machine.counters().cublas_products;
    check_logits(model, path, 8);
    CHECK((machine.counters().cublas_products > while_loading) == uses_cublas);
}

TEST_CASE("16-bit models run on the GPU where cuBLAS is not installed", "[.][no-cublas]") {
    const CheckedMachine machine({.gpus = {sm_90}, .has_cublas = false});
    for (const char* path : {tied_model, untied_model}) {
        std::string log;
        const auto on_log = [&](LogLevel, std::string_view line) { log += line; };
        check_logits(Model::load(path, with_defaults({.device = Device::cuda, .on_log = on_log})), path, 40);
        CHECK_THAT(log, ContainsSubstring("cuBLAS was not found"));
    }
    // Its start-up check has a prompt that is long enough for cuBLAS.
    const Model quantized =
        Model::load(tied_model, {.context = 256, .threads = 1, .quantize = Quantize::q8_0, .device = Device::cuda});
    check_logits(quantized, tied_model, 4);
    CHECK(machine.counters().cublas_products == 0);
}

}  // namespace
}  // namespace qwenrt::test
