#include <fstream>
#include <random>

#include "core/base/platform/host.h"
#include "core/devices/devices.h"
#include "core/model/models.h"
#include "core/model/planning/decision.h"

namespace qwenrt::test {
namespace {

constexpr std::uint64_t mib = 1 << 20;
constexpr std::uint64_t gib = 1 << 30;

// Ten layers of 100 MiB, whose KV caches take 1 MiB for 1,024 tokens. The head has 50 MiB, and scratch 10.
ModelSizes round_model(bool tied = false) {
    const auto matrix = [](int size) { return MatrixShape{TensorType::f32, size * 1024, 256}; };
    ModelSizes model{
        {.heads = 2, .kv_heads = 2, .head_size = 128, .layers = 10}, {{BlockKind::embedding, 0, {{matrix(50)}}}}, tied};
    for (int layer = 0; layer < 10; ++layer) {
        model.blocks.push_back({BlockKind::mixer, layer, {{matrix(40)}}});
        model.blocks.push_back({BlockKind::feed_forward, layer, {{matrix(60)}}});
    }
    model.blocks.push_back({BlockKind::head, 9, {{matrix(50)}}});
    return model;
}

Budgets budgets(std::uint64_t ram, const std::vector<std::uint64_t>& gpus, const std::vector<float>& shares = {}) {
    const Footprint footprint{[](const MatrixShape& matrix) -> std::uint64_t { return matrix.bytes(); },
                              // There is never room to borrow.
                              [](const DeviceShape& shape) { return 10 * mib + 1000 * shape.borrowed_bytes; }};
    Budgets result{{"cpu", "", footprint, ram * mib}};
    for (int gpu = 0; gpu < std::ssize(gpus); ++gpu) {
        result.gpus.push_back({gpu_name(gpu), "", footprint, gpus[gpu] * mib, gpu, shares.empty() ? 0 : shares[gpu]});
    }
    return result;
}

// Each device as NAME=LAYERS/MIB, then the tokens of the cache.
std::string layout(const Budgets& given, int gpu_layers = ModelOptions::automatic, bool tied = false,
                   PlanRequest request = {4096, 32768, 512}) {
    request.gpu_layers = gpu_layers;
    const Placement placement = place(round_model(tied), given, request);
    std::string text;
    for (const PlacedDevice& device : placement.devices) {
        text += device.plan.name + "=" + std::to_string(device.plan.layers) + "/" +
                std::to_string(device.plan.bytes() / mib) + " ";
    }
    return text + std::to_string(placement.cache_tokens) + (placement.fits() ? "" : " too large");
}

TEST_CASE("on the CPU alone the context shrinks to fit RAM") {
    CHECK(layout(budgets(9999, {})) == "cpu=10/1430 32768");
    CHECK(layout(budgets(9999, {}), -1, true) == "cpu=10/1380 32768");
    CHECK(layout(budgets(1210, {})) == "cpu=10/1210 10240");
    CHECK(layout(budgets(1149, {})) == "cpu=10/1150 4096 too large");
    CHECK(layout(budgets(9999, {}), -1, false, {4096, 5000, 512}) == "cpu=10/1159 5000");
}

TEST_CASE("a GPU keeps room for the CPU's weights, and then takes longer steps") {
    const ModelSizes model = round_model();
    // Twice the largest product, and 10 MiB for each 512 rows.
    const auto plan = [&](std::uint64_t gpu_mib, int gpu_layers = ModelOptions::automatic,
                          int batch = ModelOptions::automatic) {
        Budgets given = budgets(9999, gpu_mib > 0 ? std::vector{gpu_mib} : std::vector<std::uint64_t>{});
        for (Budget& gpu : given.gpus) {
            gpu.footprint.scratch_bytes = [](const DeviceShape& shape) {
                return 2 * shape.borrowed_bytes + 10 * mib * shape.max_rows / 512;
            };
        }
        const Placement placement = place(model, given, {4096, 4096, batch, gpu_layers});
        REQUIRE(placement.fits());
        return std::tuple(placement.gpu_layers(), placement.streams_prompts(),
                          placement.devices.front().shape.max_rows);
    };
    CHECK(plan(0) == std::tuple(0, false, 512));
    CHECK(plan(1130) == std::tuple(10, false, 2048));
    CHECK(plan(1129) == std::tuple(10, false, 1024));
    CHECK(plan(1100) == std::tuple(10, false, 512));
    CHECK(plan(9999, ModelOptions::automatic, 100) == std::tuple(10, false, 100));
    CHECK(plan(700) == std::tuple(5, true, 512));
    CHECK(plan(699) == std::tuple(4, true, 2048));
    CHECK(plan(699, 5) == std::tuple(5, false, 512));
    CHECK(plan(283) == std::tuple(2, false, 512));
}

TEST_CASE("a slower bus, or more threads, leave longer prompts to the CPU") {
    const TempFolder root;
    const auto link = [&](const std::string& device, const char* speed, const char* width) {
        std::filesystem::create_directories(root.path() / device);
        std::ofstream(root.path() / device / "max_link_speed") << speed;
        std::ofstream(root.path() / device / "max_link_width") << width;
    };
    link("sys/devices/bridge", "8.0 GT/s PCIe\n", "4\n");
    link("sys/devices/bridge/gpu", "16.0 GT/s PCIe\n", "16\n");
    std::filesystem::create_directories(root.path() / "sys/bus/pci/devices");
    std::filesystem::create_directory_symlink("../../../devices/bridge/gpu",
                                              root.path() / "sys/bus/pci/devices/0000:01:00.0");
    CHECK(pci_bytes_per_s("0000:01:00.0", root.path()) == 4e9);
    CHECK_FALSE(pci_bytes_per_s("0000:02:00.0", root.path()));

    CHECK(least_streamed_rows(TensorType::q4_k, 4, 64e9) == 16);
    CHECK(least_streamed_rows(TensorType::q4_k, 4, std::nullopt) == 21);
    CHECK(least_streamed_rows(TensorType::q4_k, 4, 4e9) == 81);
    CHECK(least_streamed_rows(TensorType::q4_k, 16, 4e9) == 322);
}

TEST_CASE("the context shrinks to 4,096 before a layer leaves the GPU") {
    CHECK(layout(budgets(9999, {1430})) == "cuda:0=10/1430 32768");
    CHECK(layout(budgets(9999, {1429})) == "cpu=0/60 cuda:0=10/1380 32768");
    CHECK(layout(budgets(9999, {1380})) == "cpu=0/60 cuda:0=10/1380 32768");
    CHECK(layout(budgets(9999, {1379})) == "cpu=0/60 cuda:0=10/1377 32512");
    CHECK(layout(budgets(9999, {1100})) == "cpu=0/60 cuda:0=10/1100 4096");
    CHECK(layout(budgets(9999, {1099})) == "cpu=1/164 cuda:0=9/996 4096");
    CHECK(layout(budgets(9999, {164})) == "cpu=9/996 cuda:0=1/164 4096");
    CHECK(layout(budgets(9999, {163})) == "cpu=10/1430 32768");
    CHECK(layout(budgets(9999, {1100}), -1, false, {32768, 32768, 512}) == "cpu=3/456 cuda:0=7/984 32768");
}

TEST_CASE("what GPUs have left goes to the cache, up to a context for each request") {
    const PlanRequest four{4096, 32768, 512, ModelOptions::automatic, 32768, 4, true};
    CHECK(layout(budgets(9999, {9999}), -1, false, four) == "cuda:0=10/2390 131072");
    CHECK(layout(budgets(9999, {1750}), -1, false, four) == "cuda:0=10/1750 65536");
    CHECK(layout(budgets(9999, {1379}), -1, false, four) == "cpu=0/60 cuda:0=10/1377 32512");
    CHECK(layout(budgets(9999, {9999}), 9, false, four) == "cpu=1/192 cuda:0=9/1248 32768");
    CHECK(layout(budgets(9999, {}), -1, false, four) == "cpu=10/1430 32768");
    CHECK(place(round_model(), budgets(9999, {9999}), four).context() == 32768);
}

TEST_CASE("a tied head embeds where one GPU has the whole model") {
    CHECK(layout(budgets(0, {1380}), -1, true) == "cuda:0=10/1380 32768");
    CHECK(layout(budgets(9999, {1099}), -1, true) == "cpu=1/164 cuda:0=9/996 4096");
}

TEST_CASE("a further GPU is used only when it is needed or asked for") {
    CHECK(layout(budgets(9999, {1100, 9999})) == "cpu=0/60 cuda:0=10/1100 4096");
    CHECK(layout(budgets(9999, {600, 600, 600})) == "cpu=0/60 cuda:1=5/550 cuda:0=5/600 8192");
    CHECK(layout(budgets(9999, {400, 300})) == "cpu=5/580 cuda:1=2/218 cuda:0=3/372 4096");
    CHECK(layout(budgets(9999, {120, 400})) == "cpu=7/788 cuda:1=3/372 4096");
    CHECK(layout(budgets(9999, {9999, 9999}, {7, 3})) == "cpu=0/60 cuda:1=3/406 cuda:0=7/984 32768");
    CHECK(layout(budgets(9999, {9999, 322}, {1, 1})) == "cpu=3/372 cuda:1=3/322 cuda:0=4/476 4096");
}

TEST_CASE("a given number of layers is kept, or reported as too large") {
    CHECK(layout(budgets(9999, {9999}), 4) == "cpu=6/852 cuda:0=4/588 32768");
    CHECK(layout(budgets(9999, {500}), 4) == "cpu=6/720 cuda:0=4/500 10240");
    CHECK(layout(budgets(9999, {500}), ModelOptions::all_layers) == "cpu=0/60 cuda:0=10/1100 4096 too large");
    CHECK(layout(budgets(9999, {}), ModelOptions::all_layers) == "cpu=10/1430 32768");
}

TEST_CASE("any automatic placement fits, and has each layer once and in order") {
    std::mt19937 random(1);
    for (int round = 0; round < 300; ++round) {
        const std::vector<std::uint64_t> gpus{random() % 1500, random() % 700, random() % 300};
        const std::vector<float> shares{1, static_cast<float>(random() % 4), 0.3F};
        const Placement placement =
            place(round_model(round % 3 == 0), budgets(1200, gpus, round % 2 == 0 ? shares : std::vector<float>()),
                  {4096, 32768, 512});
        CHECK(placement.fits());
        CHECK(std::ranges::is_sorted(placement.device_of_block));
        int layers = 0;
        for (const PlacedDevice& device : placement.devices) {
            CHECK((device.shape.max_outputs > 0) == (&device == &placement.devices.back()));
            layers += device.shape.layers;
        }
        CHECK(layers == 10);
    }
}

TEST_CASE("a model that does not fit is refused with what would") {
    const TempFolder folder;
    const auto path = gguf_model("qwen2", {28, 1536, 8960, 12, 2, 151936}).write(folder.path() / "1.5b.gguf");
    const Checkpoint checkpoint = open_checkpoint(path);
    const auto decide = [&](const Budgets& given, const ModelOptions& options = {}) {
        const Config config = read_config(checkpoint);
        return decide_placement(checkpoint, config, find_weights(checkpoint, config, options.quantize), {given},
                                options)
            .plan;
    };
    const auto check = [&](const Budgets& given, const ModelOptions& options, const std::vector<std::string>& words) {
        check_error([&] { decide(given, options); }, ErrorCode::out_of_memory, words);
    };
    check(budgets(2048, {}), {}, {"--quantize q8_0", "2.99 GiB of RAM", "2.00 GiB"});
    check(budgets(1200, {}), {}, {"--quantize q5_k_m"});
    check(budgets(500, {}), {}, {"smaller model"});
    check(budgets(4096, {}), {.context = 131072}, {"-c 41", "would fit"});
    check(budgets(5500, {}), {.context = 131072}, {"as would -ctk q8_0 -ctv q8_0"});
    const ModelOptions halved{.context = 131072, .key_cache = CacheType::q8_0, .value_cache = CacheType::q8_0};
    CHECK_THAT(decide(budgets(5500, {}), halved).summary, ContainsSubstring("8-bit KV cache"));
    check(budgets(4096, {}), {.cache_tokens = 131072}, {"--cache-tokens 41", "would fit"});
    check(budgets(4096, {}), {.context = 60000, .cache_tokens = 131072}, {"-c 41", " --cache-tokens 41"});
    // A second engine must find room, unless the caller has asked for all of it.
    CHECK(decide(budgets(4096, {99999})).cache_tokens == 32768);
    CHECK(decide(budgets(4096, {99999}), {.cache_tokens = ModelOptions::automatic}).cache_tokens == 16 * 32768);
    const auto limits = [&](const ModelOptions& options) {
        const Plan plan = decide(budgets(99999, {}), options);
        return std::pair(plan.context, plan.cache_tokens);
    };
    CHECK(limits({.context = 1000}) == std::pair(1000, 1000));
    CHECK(limits({.context = 1000, .cache_tokens = 5000}) == std::pair(1000, 5000));
    CHECK(limits({.cache_tokens = 5000}) == std::pair(5000, 5000));
    CHECK(limits({.cache_tokens = 50000}) == std::pair(32768, 50000));
    CHECK(limits({.context = 50000}) == std::pair(32768, 50000));
    check(budgets(4096, {2048}), {.gpu_layers = 99}, {"on cuda:0", "-ngl auto"});
    CHECK_THAT(decide(budgets(2048, {}), {.quantize = Quantize::q8_0}).summary, ContainsSubstring("shrunk from 32768"));
    CHECK_THAT(decide(budgets(4096, {2048})).summary,
               ContainsSubstring("17 of 28 layers on cuda:0") && ContainsSubstring("no further layer fits"));
    check_error([&] { decide(budgets(4096, {100}), {.device = Device::cuda}); }, ErrorCode::device,
                {"no layer fits", "100 MiB"});
}

DeviceInfo gpu(std::uint64_t free_gib, const std::string& problem = "") {
    return {"GPU", "", 16 * gib, free_gib * gib, problem, "mend it"};
}

std::string usable(const std::vector<DeviceInfo>& gpus, const ModelOptions& options = {},
                   bool may_be_hypothetical = false) {
    const DeviceBudgets machine = budget_gpus(gpus, options, may_be_hypothetical);
    std::string text;
    for (const Budget& budget : machine.budgets.gpus)
        text += budget.name + "=" + std::to_string(budget.bytes / gib) + " ";
    return text + machine.note;
}

TEST_CASE("GPUs are budgeted by their free memory and the options") {
    CHECK(usable({gpu(4), gpu(8)}) == "cuda:1=7 cuda:0=3 ");
    CHECK(usable({gpu(4), gpu(8)}, {.main_gpu = 0}) == "cuda:0=3 cuda:1=7 ");
    CHECK(usable({gpu(4), gpu(8)}, {.max_gpu_bytes = 6 * gib}) == "cuda:1=6 cuda:0=3 ");
    CHECK(usable({gpu(4), gpu(8)}, {.tensor_split = {1}}) == "cuda:0=3 ");
    CHECK(usable({gpu(4, "broken"), gpu(8)}) == "cuda:1=7 GPU is not used: broken");
    CHECK(usable({gpu(4, "broken")}, {.device = Device::cuda}) == "GPU is not used: broken; mend it");
    CHECK(usable({gpu(0, "absent")}, {.max_gpu_bytes = 4 * gib}) == "GPU is not used: absent");
    CHECK(usable({gpu(0, "absent")}, {.max_gpu_bytes = 4 * gib}, true) == "cuda:0=4 ");
    CHECK(usable({gpu(0, "absent")}, {.max_gpu_bytes = gib, .tensor_split = {1, 1}}, true) == "cuda:0=1 cuda:1=1 ");
    check_error([] { usable({gpu(4)}, {.main_gpu = 1}); }, ErrorCode::device, {"--main-gpu is 1"});
    check_error([] { usable({gpu(4)}, {.tensor_split = {1, 1}}); }, ErrorCode::device, {"2 shares"});
}

TEST_CASE("options override the variables, and both are checked") {
    const ScopedVariable device("QWENRT_DEVICE", "CUDA");
    const ScopedVariable isa("QWENRT_ISA", "portable");
    CHECK(resolve_options({}).device == Device::cuda);
    CHECK(resolve_options({}).isa == Isa::portable);
    CHECK(resolve_options({.device = Device::cpu}).device == Device::cpu);
    CHECK(resolve_options({.gpu_layers = 0}).device == Device::cpu);
    const auto check = [](const ModelOptions& options, const std::string& words) {
        check_error([&] { resolve_options(options); }, ErrorCode::invalid_argument, {words});
    };
    check({.context = -1}, "-c");
    check({.context = 200, .cache_tokens = 100}, "--cache-tokens is 100");
    check({.parallel = 257}, "--parallel");
    check({.batch = 0}, "-b");
    check({.threads = 100'000}, "-t");
    check({.gpu_layers = -2}, "-ngl");
    check({.device = Device::cuda, .gpu_layers = 0}, "-ngl 0");
    check({.tensor_split = {0, 0}}, "--tensor-split");
    check({.tensor_split = {1, NAN}}, "--tensor-split");
    const ScopedVariable wrong("QWENRT_ISA", "sse");
    check({}, R"(QWENRT_ISA is "sse")");
}

TEST_CASE("each reason for an unused GPU has its diagnosis and remedy") {
    const auto check = [](const GpuSurvey& survey, const std::string& problem, const std::string& remedy,
                          const std::optional<std::string>& visible = {}) {
        const DeviceInfo info = diagnose_gpus(survey, visible).at(0);
        CHECK(info.name == (survey.gpus.empty() ? "cuda" : "cuda:0"));
        CHECK_THAT(info.problem, ContainsSubstring(problem));
        CHECK_THAT(info.remedy, ContainsSubstring(remedy));
    };
    const auto with = [](const Gpu& only) { return GpuSurvey{true, 12020, 12040, "", {only}}; };
    check({}, "without CUDA", "nvcc");
    check({true, 0, 12040}, "no NVIDIA driver", "525", "");
    check({true, 12040, 13000}, "too old: it supports CUDA 12.4", "580");
    check({true, 12020, 12040, "no CUDA-capable device is detected"}, R"(CUDA_VISIBLE_DEVICES is "")", "unset", "");
    check({true, 12020, 12040, "unsupported display driver"}, "unsupported display driver", "reboot", "0");
    check({true, 12020, 12040, "no device"}, "no device", "nvidia-smi");
    check(with({"GTX 1080", 61, 8 * gib, 8 * gib, false}), "too old", "RTX 20");
    check(with({"A100", 80, 40 * gib, 40 * gib, false}), "no kernels", "ARCHITECTURES=80");
    check(with({"T1000", 75, 4 * gib, 100 * mib, true}), "taken: 100 MiB of 4.00 GiB", "nvidia-smi");
    check(with({"T1000", 75, 4 * gib, 0, false, "out of memory"}), "taken", "nvidia-smi");
    check(with({"T1000", 75, 4 * gib, 0, false, "busy"}), "busy", "exclusive");
    CHECK(diagnose_gpus(with({"T1000", 75, 4 * gib, 3 * gib, true}), "0").at(0).problem.empty());

    const ScopedVariable device("QWENRT_DEVICE", "cpu");
    const std::vector<DeviceInfo> devices = list_devices();
    CHECK(devices.at(0).name == "cpu");
    CHECK(devices.at(0).free_bytes > 0);
    CHECK_THAT(devices.at(1).problem, ContainsSubstring("QWENRT_DEVICE"));
}

TEST_CASE("available memory respects the limits of every enclosing cgroup") {
    const TempFolder root;
    const auto write = [&](const std::string& name, const std::string& text) {
        std::filesystem::create_directories((root.path() / name).parent_path());
        root.write(name, text);
    };
    const auto memory = [&] {
        return std::pair(host_memory(root.path()).total_bytes, host_memory(root.path()).available_bytes);
    };
    using Bytes = std::pair<std::uint64_t, std::uint64_t>;
    write("proc/meminfo", "MemTotal:  1000 kB\nMemFree: 1 kB\nMemAvailable:   500 kB\nSwapFree: 100 kB\n");
    CHECK(memory() == Bytes(1000 * 1024, 600 * 1024));

    SECTION("version 2") {
        write("proc/self/cgroup", "0::/outer/inner\n");
        write("sys/fs/cgroup/outer/inner/memory.max", "max\n");
        write("sys/fs/cgroup/outer/memory.max", "9000\n");
        write("sys/fs/cgroup/outer/memory.current", "8000\n");
        write("sys/fs/cgroup/outer/memory.stat", "anon 1000\ninactive_file 4000\nactive_file 3000\n");
        CHECK(memory() == Bytes(9000, 8000));
    }
    SECTION("version 1, in a container that sees its group as the root") {
        write("proc/self/cgroup", "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n");
        write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
        write("sys/fs/cgroup/memory/memory.usage_in_bytes", "5000\n");
        write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 2000\n");
        CHECK(memory() == Bytes(9000, 6000));
    }
}

}  // namespace
}  // namespace qwenrt::test
