#include "core/model/placement.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/devices/devices.h"

namespace qwenrt {
namespace {

TensorType stored_as(CacheType type) { return type == CacheType::q8_0 ? TensorType::q8_0 : TensorType::f16; }

ModelSizes sizes_of(const Config& config, const Weights& weights, const ModelOptions& options) {
    ModelSizes sizes{.shape = config.shape,
                     .embedding = weights.embedding.parts.front().shape,
                     .head = weights.head.parts.front().shape,
                     .tied_head = config.tied_head};
    sizes.shape.key_cache = stored_as(options.key_cache);
    sizes.shape.value_cache = stored_as(options.value_cache);
    for (const LayerTensors& layer : weights.layers) {
        std::vector<MatrixShape>& shapes = sizes.layers.emplace_back();
        for (const LinearTensors* linear : layer.linears()) {
            std::vector<MatrixShape>& parts = sizes.linears.emplace_back();
            for (const MatrixSource& part : linear->parts) parts.push_back(part.shape);
            shapes.insert(shapes.end(), parts.begin(), parts.end());
        }
    }
    return sizes;
}

PlanRequest plan_request(const Checkpoint& checkpoint, const Config& config, const ModelOptions& options) {
    const int exact = config.window ? config.window->tokens : max_context;
    if (options.context > exact) {
        fail(ErrorCode::unsupported,
             "{} sets {} to {}, and qwenrt has only full attention, which differs beyond that; lower -c from {} to {}",
             checkpoint.settings.source(), config.window->key, exact, options.context, exact);
    }
    if (options.context > 0) return {options.context, options.context, options.batch, options.gpu_layers};
    // Dual chunks only extend a context that the model was trained for, whereas a sliding window may be tiny.
    if (exact < config.trained_context && config.window->kind == WindowKind::sliding) {
        checkpoint.settings.reject(
            ErrorCode::unsupported, config.window->key,
            fmt::format("qwenrt has only full attention, which gives the same results up to -c {}", exact));
    }
    const int most = std::min(config.trained_context, exact);
    return {std::min(most, least_automatic_context), most, options.batch, options.gpu_layers};
}

// The least drastic change that makes the model fit.
std::string remedy(const Checkpoint& checkpoint, const Config& config, const Weights& weights, const Budgets& budgets,
                   const PlanRequest& request, const ModelOptions& options) {
    ModelSizes sizes = sizes_of(config, weights, options);
    PlanRequest looser = request;
    looser.least_context = std::min(request.least_context, least_automatic_context);
    if (const Placement shorter = place(sizes, budgets, looser); shorter.fits()) {
        sizes.shape.key_cache = sizes.shape.value_cache = TensorType::q8_0;
        return fmt::format("-c {} would fit{}", shorter.context,
                           place(sizes, budgets, request).fits() ? ", as would -ctk q8_0 -ctv q8_0" : "");
    }
    looser.gpu_layers = ModelOptions::automatic;
    if (const Placement automatic = place(sizes, budgets, looser); automatic.fits()) {
        return fmt::format("-ngl auto would fit, with {} layers on the GPU and -c {}", automatic.gpu_layers(),
                           automatic.context);
    }
    using enum Quantize;
    for (const auto& [type, name] : std::initializer_list<std::pair<Quantize, std::string_view>>{
             {q8_0, "q8_0"}, {q6_k, "q6_k"}, {q5_k_m, "q5_k_m"}, {q4_k_m, "q4_k_m"}, {q4_0, "q4_0"}}) {
        sizes = sizes_of(config, find_weights(checkpoint, config, type), options);
        if (const Placement smaller = place(sizes, budgets, looser); smaller.fits()) {
            return fmt::format("--quantize {} would fit, with a context of up to {}", name, smaller.context);
        }
    }
    return "free some memory, lower -c and -b, or use a smaller model";
}

std::string shortage(const Placement& placement) {
    const StagePlan& stage = *std::ranges::find_if_not(placement.stages, &StagePlan::fits);
    return fmt::format("it needs {} {} with a context of {} (weights {}, KV cache {}), but only {} is available{}",
                       size_text(stage.plan.bytes()), stage.device.is_gpu() ? "on " + stage.device.name : "of RAM",
                       placement.context, size_text(stage.plan.weight_bytes), size_text(stage.plan.cache_bytes),
                       size_text(stage.device.bytes), stage.device.is_gpu() ? "" : " to this process");
}

std::string stage_text(const StagePlan& stage, const Config& config, const ModelOptions& options) {
    const std::string threads = fmt::format(", {} thread{}", options.threads, options.threads == 1 ? "" : "s");
    const std::string work = stage.shape.layers > 0
                                 ? fmt::format("{} of {} layers", stage.shape.layers, config.shape.layers)
                                 : "the embedding";
    return fmt::format("{} on {} ({}{}) in up to {}", work, stage.device.name, stage.plan.description,
                       stage.device.is_gpu() ? "" : threads, size_text(stage.plan.bytes()));
}

std::string context_text(int context, const Config& config, const PlanRequest& request) {
    std::string text = fmt::format("context {}", context);
    if (context < request.most_context)
        return fmt::format("{}, shrunk from {} to fit memory", text, request.most_context);
    if (context > config.trained_context)
        return fmt::format("{}, of which a request may use the trained {}", text, config.trained_context);
    if (config.window && context == config.window->tokens)
        return fmt::format("{}, the model's {}", text, config.window->key);
    return text;
}

// Nothing unless the CPU and a GPU share the layers.
std::string prompt_text(const Placement& placement) {
    if (placement.stages.size() == 1 || placement.stages[0].shape.layers == 0 || placement.stages[0].device.is_gpu())
        return "";
    const std::string& gpu = placement.stages[1].device.name;
    return placement.lends() ? fmt::format("prompts run on {} through the CPU's layers too", gpu)
                             : fmt::format("{} has no room to run prompts through the CPU's layers", gpu);
}

// Nothing for the default.
std::string cache_text(const PageLayout& layout) {
    if (layout.int8_keys && layout.int8_values) return "8-bit KV cache";
    if (layout.int8_keys) return "8-bit keys";
    return layout.int8_values ? "8-bit values" : "";
}

// Why layers run on the CPU beside a usable GPU, or nothing.
std::string reason_for_cpu(const Placement& placement, const Config& config, const DeviceBudgets& machine,
                           const ModelOptions& options) {
    const std::vector<Budget>& gpus = machine.budgets.gpus;
    if (gpus.empty() || placement.gpu_layers() == config.shape.layers) return "";
    if (options.gpu_layers != ModelOptions::automatic) return fmt::format("-ngl is {}", options.gpu_layers);
    if (!options.tensor_split.empty()) return "no further layer fits in the shares that --tensor-split sets";
    std::string room;
    for (const Budget& gpu : gpus)
        room += fmt::format("{}{} on {}", room.empty() ? "" : " and ", size_text(gpu.bytes), gpu.name);
    return fmt::format("no {}layer fits in the usable {}", placement.gpu_layers() > 0 ? "further " : "", room);
}

void append(std::string& line, const std::string& clause) {
    line += line.empty() || clause.empty() ? clause : "; " + clause;
}

}  // namespace

Decision decide_placement(const Checkpoint& checkpoint, const Config& config, const Weights& weights,
                          const DeviceBudgets& machine, const ModelOptions& options) {
    const PlanRequest request = plan_request(checkpoint, config, options);
    Decision decision{place(sizes_of(config, weights, options), machine.budgets, request)};
    const Placement& placement = decision.placement;
    std::string reasons = reason_for_cpu(placement, config, machine, options);
    append(reasons, machine.note);
    if (options.device == Device::cuda && placement.gpu_layers() == 0) {
        fail(ErrorCode::device, "a GPU was demanded (--device or QWENRT_DEVICE is cuda), but {}", reasons);
    }
    if (!placement.fits()) {
        fail(ErrorCode::out_of_memory, "{} does not fit: {}; {}", checkpoint.name(), shortage(placement),
             remedy(checkpoint, config, weights, machine.budgets, request, options));
    }

    Plan& plan = decision.plan;
    plan.context = placement.context;
    plan.batch = placement.stages.front().shape.max_rows;
    plan.streams_prompts = placement.lends();
    for (const StagePlan& stage : placement.stages) {
        plan.devices.push_back(stage.plan);
        append(plan.summary, stage_text(stage, config, options));
    }
    append(plan.summary, prompt_text(placement));
    append(plan.summary, context_text(plan.context, config, request));
    if (request.batch == ModelOptions::automatic && plan.batch > usual_batch)
        append(plan.summary, fmt::format("steps of {}", plan.batch));
    append(plan.summary, cache_text(placement.stages.front().shape.page_layout()));
    append(plan.summary, reasons);
    return decision;
}

}  // namespace qwenrt
