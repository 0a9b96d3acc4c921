#include "core/model/planning/decision.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/devices/devices.h"
#include "core/model/config/adapters.h"

namespace qwenrt {
namespace {

PlanRequest plan_request(const Checkpoint& checkpoint, const Config& config, const ModelOptions& options) {
    const int exact = config.window ? config.window->tokens : max_context;
    if (options.context > exact) {
        fail(ErrorCode::unsupported,
             "{} sets {} to {}, and qwenrt has only full attention, which differs beyond that; lower -c from {} to {}",
             checkpoint.settings.source(), config.window->key, exact, options.context, exact);
    }
    // Dual chunks only extend a context that the model was trained for, whereas a sliding window may be tiny.
    if (options.context == 0 && exact < config.trained_context && config.window->kind == WindowKind::sliding) {
        checkpoint.settings.reject(
            ErrorCode::unsupported, config.window->key,
            fmt::format("qwenrt has only full attention, which gives the same results up to -c {}", exact));
    }
    const int context = std::min(config.trained_context, options.context > 0 ? options.context : exact);
    const int given_tokens = options.cache_tokens > 0 ? options.cache_tokens : options.context;
    return {.least_tokens = given_tokens > 0 ? given_tokens : std::min(context, least_automatic_context),
            .most_tokens = given_tokens > 0 ? given_tokens : context,
            .batch = options.batch,
            .gpu_layers = options.gpu_layers,
            .context = context,
            .parallel = options.parallel,
            .fills_gpus = given_tokens == 0 && options.cache_tokens == ModelOptions::automatic,
            .cpu_expert_layers = options.cpu_expert_layers,
            .threads = options.threads};
}

// The least drastic change that makes the model fit.
std::string remedy(const Checkpoint& checkpoint, const Config& config, const Weights& weights, const Budgets& budgets,
                   const PlanRequest& request, const ModelOptions& options) {
    ModelSizes sizes = sizes_of(config, weights.blocks, options);
    PlanRequest looser = request;
    looser.least_tokens = std::min(request.least_tokens, least_automatic_context);
    const auto flags_for = [&](int tokens) {
        if (options.cache_tokens <= 0) return fmt::format("-c {}", tokens);
        return fmt::format("{}--cache-tokens {}", tokens < options.context ? fmt::format("-c {} ", tokens) : "",
                           tokens);
    };
    if (const Placement shorter = place(sizes, budgets, looser); shorter.fits()) {
        sizes.shape.key_cache = sizes.shape.value_cache = TensorType::q8_0;
        return fmt::format("{} would fit{}", flags_for(shorter.cache_tokens),
                           place(sizes, budgets, request).fits() ? ", as would -ctk q8_0 -ctv q8_0" : "");
    }
    looser.cpu_expert_layers = ModelOptions::automatic;
    if (const Placement fewer = place(sizes, budgets, looser); fewer.fits()) {
        const std::string flag = options.tensor_split.empty() ? fmt::format("--n-cpu-moe {}", fewer.cpu_expert_layers())
                                                              : "leaving the experts to the planner";
        return fmt::format("{} would fit, with {}", flag, flags_for(fewer.cache_tokens));
    }
    looser.gpu_layers = ModelOptions::automatic;
    if (const Placement automatic = place(sizes, budgets, looser); automatic.fits()) {
        return fmt::format("-ngl auto would fit, with {} layers on the GPU and {}", automatic.gpu_layers(),
                           flags_for(automatic.cache_tokens));
    }
    using enum Quantize;
    for (const auto& [type, name] : std::initializer_list<std::pair<Quantize, std::string_view>>{
             {q8_0, "q8_0"}, {q6_k, "q6_k"}, {q5_k_m, "q5_k_m"}, {q4_k_m, "q4_k_m"}, {q4_0, "q4_0"}}) {
        sizes = sizes_of(config, find_weights(checkpoint, config, type).blocks, options);
        if (const Placement smaller = place(sizes, budgets, looser); smaller.fits()) {
            return fmt::format("--quantize {} would fit, with a context of up to {}", name, smaller.context());
        }
    }
    return "free some memory, lower -c and -b, or use a smaller model";
}

std::string layers_text(int layers) { return fmt::format("{} layer{}", layers, layers == 1 ? "" : "s"); }

std::string work_text(const DevicePlan& device, const DeviceShape& model) {
    const int other_experts = model.experts.count > 0 ? device.expert_layers - device.layers : 0;
    if (device.layers == 0) return other_experts > 0 ? "the experts of " + layers_text(other_experts) : "the embedding";
    std::string layers = fmt::format("{} of {} layers", device.layers, model.mixers());
    if (other_experts == 0) return layers;
    if (other_experts > 0) return fmt::format("{} and the experts of {} more", layers, other_experts);
    if (device.expert_layers == 0) return fmt::format("{} without their experts", layers);
    return fmt::format("{}, {} of them with experts,", layers, device.expert_layers);
}

std::string device_text(const PlacedDevice& device, const Config& config, const ModelOptions& options) {
    const std::string threads = fmt::format(", {} thread{}", options.threads, options.threads == 1 ? "" : "s");
    const std::string work = work_text(device.plan, config.shape);
    return fmt::format("{} on {} ({}{}) in up to {}", work, device.budget.name, device.plan.description,
                       device.budget.is_gpu() ? "" : threads, size_text(device.plan.bytes()));
}

std::string context_text(const Plan& plan, const Config& config, const PlanRequest& request) {
    std::string text = fmt::format("context {}", plan.context);
    if (plan.cache_tokens < request.most_tokens) {
        text += fmt::format(", shrunk from {} to fit memory", request.most_tokens);
    } else if (config.window && plan.context == config.window->tokens) {
        text += fmt::format(", the model's {}", config.window->key);
    }
    if (plan.cache_tokens == plan.context) return text;
    return fmt::format("{}{}, in a cache of {} tokens", text,
                       plan.context == config.trained_context ? ", as trained" : "", plan.cache_tokens);
}

// Nothing unless the CPU and a GPU share the layers.
std::string sharing_text(const Placement& placement) {
    const PlacedDevice& first = placement.devices[0];
    if (placement.devices.size() == 1 || first.budget.is_gpu()) return "";
    const std::string& gpu = placement.devices[1].budget.name;
    if (first.plan.expert_layers > 0) {
        return placement.streams_prompts()
                   ? fmt::format("steps of {} prompt tokens or more stream the CPU's experts to {}",
                                 placement.least_streamed_rows, gpu)
                   : "the CPU runs its experts for prompts too";
    }
    if (first.shape.mixers() == 0) return "";
    return placement.streams_prompts() ? fmt::format("prompts run on {} through the CPU's layers too", gpu)
                                       : fmt::format("{} has no room to run prompts through the CPU's layers", gpu);
}

// Nothing for the default.
std::string cache_text(const PageLayout& layout) {
    if (layout.int8_keys && layout.int8_values) return "8-bit KV cache";
    if (layout.int8_keys) return "8-bit keys";
    return layout.int8_values ? "8-bit values" : "";
}

// Why layers or experts run on the CPU beside a usable GPU, or nothing.
std::string reason_for_cpu(const Placement& placement, const Config& config, const DeviceBudgets& found,
                           const ModelOptions& options) {
    const std::vector<Budget>& gpus = found.budgets.gpus;
    const bool has_all_layers = placement.gpu_layers() == config.shape.mixers();
    if (gpus.empty() || (has_all_layers && placement.cpu_expert_layers() == 0)) return "";
    if (has_all_layers && options.cpu_expert_layers != ModelOptions::automatic)
        return options.cpu_expert_layers >= config.shape.mixers()
                   ? "--cpu-moe was asked for"
                   : fmt::format("--n-cpu-moe is {}", options.cpu_expert_layers);
    if (!has_all_layers && options.gpu_layers != ModelOptions::automatic)
        return fmt::format("-ngl is {}", options.gpu_layers);
    const char* unplaced = has_all_layers ? "experts fit" : "layer fits";
    if (!options.tensor_split.empty())
        return fmt::format("no further {} in the shares that --tensor-split sets", unplaced);
    std::string room;
    for (const Budget& gpu : gpus)
        room += fmt::format("{}{} on {}", room.empty() ? "" : " and ", size_text(gpu.bytes), gpu.name);
    return fmt::format("no {}{} in the usable {}", placement.gpu_layers() > 0 ? "further " : "", unplaced, room);
}

void append(std::string& line, const std::string& clause) {
    line += line.empty() || clause.empty() ? clause : "; " + clause;
}

}  // namespace

std::string shortage(const Placement& placement) {
    const PlacedDevice& device = *std::ranges::find_if_not(placement.devices, &PlacedDevice::fits);
    return fmt::format("it needs {} {} with a cache of {} tokens (weights {}, KV cache {}), but only {} is available{}",
                       size_text(device.plan.bytes()), device.budget.is_gpu() ? "on " + device.budget.name : "of RAM",
                       placement.cache_tokens, size_text(device.plan.weight_bytes), size_text(device.plan.cache_bytes),
                       size_text(device.budget.bytes), device.budget.is_gpu() ? "" : " to this process");
}

Placement place_model(const Checkpoint& checkpoint, const Config& config, const Weights& weights,
                      const Budgets& budgets, const ModelOptions& options) {
    return place(sizes_of(config, weights.blocks, options), budgets, plan_request(checkpoint, config, options));
}

void drop_mtp_without_room(const Checkpoint& checkpoint, Config& config, Weights& weights, const Budgets& budgets,
                           const ModelOptions& options) {
    if (!config.uses_mtp) return;
    const int layers = config.shape.mixers();
    const Placement with = place_model(checkpoint, config, weights, budgets, options);
    if (with.fits() && (budgets.gpus.empty() || with.whole_gpu_layers() == layers)) return;

    Config plain = config;
    plain.uses_mtp = false;
    plain.mtp_note = "no room for the MTP block";
    Weights fewer = find_weights(checkpoint, plain, options.quantize);
    if (with.fits() && place_model(checkpoint, plain, fewer, budgets, options).whole_gpu_layers() < layers) return;
    config = std::move(plain);
    weights = std::move(fewer);
}

Decision decide_placement(const Checkpoint& checkpoint, const Config& config, const Weights& weights,
                          const DeviceBudgets& found, const ModelOptions& options) {
    const PlanRequest request = plan_request(checkpoint, config, options);
    Decision decision{place_model(checkpoint, config, weights, found.budgets, options)};
    const Placement& placement = decision.placement;
    std::string reasons = reason_for_cpu(placement, config, found, options);
    append(reasons, found.note);
    if (options.device == Device::cuda && placement.gpu_layers() == 0) {
        fail(ErrorCode::device, "a GPU is required (--device or QWENRT_DEVICE is cuda), but {}", reasons);
    }
    if (!placement.fits()) {
        fail(ErrorCode::out_of_memory, "{} does not fit{}: {}; {}", checkpoint.name(),
             options.speculate && !options.draft_model.empty() ? " beside its draft model" : "", shortage(placement),
             remedy(checkpoint, config, weights, found.budgets, request, options));
    }

    Plan& plan = decision.plan;
    plan.context = placement.context();
    plan.cache_tokens = placement.cache_tokens;
    plan.batch = placement.devices.front().shape.max_rows;
    plan.parallel = std::min(options.parallel, plan.batch);
    // One more, so that a prompt's state can be saved.
    if (const int states = placement.devices.front().shape.states; states > 0)
        plan.parallel = std::min(plan.parallel, states - 1);
    plan.streams_prompts = placement.streams_prompts();
    for (const PlacedDevice& device : placement.devices) {
        plan.devices.push_back(device.plan);
        append(plan.summary, device_text(device, config, options));
    }
    append(plan.summary, adapters_text(config));
    append(plan.summary, sharing_text(placement));
    append(plan.summary, config.uses_mtp ? "the MTP block drafts tokens" : config.mtp_note);
    append(plan.summary, context_text(plan, config, request));
    if (request.batch == ModelOptions::automatic && plan.batch > usual_batch)
        append(plan.summary, fmt::format("steps of {}", plan.batch));
    if (plan.parallel < std::min(options.parallel, plan.batch))
        append(plan.summary, fmt::format("recurrent states for only {} requests at once", plan.parallel));
    append(plan.summary, cache_text(placement.devices.front().shape.page_layout()));
    append(plan.summary, reasons);
    return decision;
}

}  // namespace qwenrt
