#include "core/model/planning/device_budgets.h"

#include <algorithm>
#include <cmath>

#include "core/base/fail.h"
#include "core/base/platform/host.h"
#include "core/devices/backends.h"
#include "core/devices/devices.h"
#include "core/model/config/config.h"

namespace qwenrt {
namespace {

constexpr int max_batch = 1 << 16;
// For the tokenizer, the loader's buffers and the program itself.
constexpr std::uint64_t ram_margin = 64 << 20;

void check_range(std::string_view option, int value, int least, int most) {
    if (value < least || value > most) {
        fail(ErrorCode::invalid_argument, "{} is {}, but it must be from {} to {}", option, value, least, most);
    }
}

void check_options(const ModelOptions& options) {
    check_range("the context (-c)", options.context, 0, max_context);
    check_range("--cache-tokens", options.cache_tokens, ModelOptions::automatic, max_context);
    if (options.cache_tokens > 0 && options.cache_tokens < options.context) {
        fail(ErrorCode::invalid_argument, "--cache-tokens is {}, which cannot hold one request of -c {}",
             options.cache_tokens, options.context);
    }
    check_range("--parallel", options.parallel, 1, ModelOptions::max_parallel);
    if (options.batch != ModelOptions::automatic) check_range("the batch size (-b)", options.batch, 1, max_batch);
    check_range("the thread count (-t)", options.threads, 0, max_threads);
    check_range("the number of GPU layers (-ngl)", options.gpu_layers, ModelOptions::automatic, INT32_MAX);
    check_range("the draft model's GPU layers (-ngld)", options.draft_gpu_layers, ModelOptions::automatic, INT32_MAX);
    check_range("--n-cpu-moe", options.cpu_expert_layers, ModelOptions::automatic, INT32_MAX);
    check_range("--main-gpu", options.main_gpu, ModelOptions::automatic, INT32_MAX);
    const auto& split = options.tensor_split;
    const bool all_valid = std::ranges::all_of(split, [](float share) { return std::isfinite(share) && share >= 0; });
    if (!split.empty() && (!all_valid || std::ranges::max(split) == 0)) {
        fail(ErrorCode::invalid_argument, "--tensor-split needs shares of 0 or more, and one above 0");
    }
    if (options.device == Device::cuda && options.gpu_layers == 0) {
        fail(ErrorCode::invalid_argument, "--device cuda asks for a GPU and -ngl 0 for none; drop one of them");
    }
}

// A cap within free memory is taken at its word, so that a user can spend the margin.
std::uint64_t usable_bytes(const DeviceInfo& gpu, std::uint64_t cap) {
    return cap > 0 && cap <= gpu.free_bytes ? cap : gpu.free_bytes - gpu_margin(gpu.total_bytes);
}

Budget gpu_budget(int ordinal, const std::string& description, std::uint64_t bytes, const ModelOptions& options) {
    const float share = ordinal < std::ssize(options.tensor_split) ? options.tensor_split[ordinal] : 0;
    return {gpu_name(ordinal), description, {}, bytes, ordinal, share};
}

void order_gpus(std::vector<Budget>& gpus, const ModelOptions& options) {
    if (!options.tensor_split.empty()) std::erase_if(gpus, [](const Budget& gpu) { return gpu.share == 0; });
    std::stable_partition(gpus.begin(), gpus.end(), [&](const Budget& gpu) { return gpu.ordinal == options.main_gpu; });
}

void check_ordinals(const ModelOptions& options, int gpus) {
    if (options.main_gpu >= gpus) {
        fail(ErrorCode::device, "--main-gpu is {}, but the GPUs in view are numbered 0 to {}", options.main_gpu,
             gpus - 1);
    }
    if (std::ssize(options.tensor_split) > gpus) {
        fail(ErrorCode::device, "--tensor-split has {} shares, but the number of GPUs in view is {}",
             options.tensor_split.size(), gpus);
    }
}

DeviceBudgets hypothetical_gpus(const ModelOptions& options) {
    DeviceBudgets found;
    for (int ordinal = 0; ordinal < std::max<int>(1, std::ssize(options.tensor_split)); ++ordinal) {
        Budget& budget =
            found.budgets.gpus.emplace_back(gpu_budget(ordinal, "hypothetical", options.max_gpu_bytes, options));
        set_hardware(budget, hypothetical_gpu(options.max_gpu_bytes, options.gpu_tier));
    }
    order_gpus(found.budgets.gpus, options);
    return found;
}

}  // namespace

void set_hardware(Budget& budget, const GpuHardware& gpu) {
    budget.gpu = gpu;
    budget.footprint = gpu_footprint(gpu);
}

ModelOptions resolve_options(ModelOptions options) {
    check_options(options);
    if (options.gpu_layers == 0 && options.draft_gpu_layers <= 0) options.device = Device::cpu;
    if (options.device == Device::automatic) options.device = device_from_environment();
    options.isa = usable_isa(options.isa == Isa::automatic ? isa_from_environment() : options.isa);
    if (options.threads == 0) options.threads = default_threads();
    return options;
}

DeviceBudgets budget_gpus(const std::vector<DeviceInfo>& gpus, const ModelOptions& options, bool may_be_hypothetical) {
    DeviceBudgets found;
    std::vector<Budget>& budgets = found.budgets.gpus;
    for (int ordinal = 0; const DeviceInfo& gpu : gpus) {
        if (gpu.problem.empty()) {
            budgets.push_back(gpu_budget(ordinal, gpu.description, usable_bytes(gpu, options.max_gpu_bytes), options));
        } else {
            found.note += fmt::format("{}{} is not used: {}", found.note.empty() ? "" : "; ", gpu.name, gpu.problem);
            if (options.device == Device::cuda) found.note += "; " + gpu.remedy;
        }
        ++ordinal;
    }
    if (budgets.empty()) return may_be_hypothetical && options.max_gpu_bytes > 0 ? hypothetical_gpus(options) : found;
    check_ordinals(options, static_cast<int>(gpus.size()));
    std::ranges::stable_sort(budgets, std::greater(), [&](const Budget& gpu) { return gpus[gpu.ordinal].free_bytes; });
    order_gpus(budgets, options);
    return found;
}

DeviceBudgets find_budgets(const ModelOptions& options, bool may_be_hypothetical) {
    DeviceBudgets found = options.device == Device::cpu ? DeviceBudgets{.note = "the CPU was asked for"}
                                                        : budget_gpus(list_gpus(), options, may_be_hypothetical);
    for (Budget& budget : found.budgets.gpus) {
        if (budget.gpu.tier != GpuTier::automatic) continue;  // a hypothetical one
        set_hardware(budget, open_gpu(budget.ordinal, options.gpu_tier));
        budget.bus_bytes_per_s = bus_bytes_per_s(budget.gpu);
    }
    const std::uint64_t ram = host_memory().available_bytes;
    found.budgets.cpu = {"cpu", describe_cpu(options.isa), cpu_footprint(), ram - std::min(ram, ram_margin)};
    return found;
}

}  // namespace qwenrt
