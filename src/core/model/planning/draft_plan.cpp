#include "core/model/planning/draft_plan.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "core/base/fail.h"
#include "core/devices/devices.h"
#include "core/model/planning/planner.h"

namespace qwenrt {
namespace {

// A hybrid needs recurrent states for each request, and drafts hardly pay for more at once.
constexpr int most_drafted_requests = 4;

// Most of such a step is the CPU's reading of experts, and a further row chooses mostly others.
constexpr double experts_draft_row_cost = 0.7;
// On a GPU, experts are about a third of the step.
constexpr double gpu_experts_draft_row_cost = 0.35;
// A GPU reads weights this many times as fast as a CPU, but starting a layer's kernels takes as long as these bytes.
constexpr double gpu_speedup = 8;
constexpr double gpu_layer_bytes = 10e6;
// Of a step, for the rows that cross the bus in an MTP pass.
constexpr double gpu_mtp_waiting = 0.05;
// So many rows of a prompt take as long as a decode step.
constexpr double cpu_rows_per_step = 10;
constexpr double gpu_rows_per_step = 50;

ModelOptions options_for_draft(const ModelOptions& model) {
    ModelOptions options = model;
    options.draft_model.clear();
    options.speculate = false;
    options.context = options.cache_tokens = 0;
    options.batch = std::min(model.batch > 0 ? model.batch : usual_batch, usual_batch);
    options.parallel = std::min(model.parallel, most_drafted_requests);
    options.rope = {};
    options.lora.clear();
    options.gpu_layers = model.draft_gpu_layers;
    options.cpu_expert_layers = ModelOptions::automatic;
    options.tensor_split.clear();
    if (options.device == Device::cuda) options.device = Device::automatic;
    return options;
}

void take_memory(Budgets& budgets, const Placement& placement) {
    for (const PlacedDevice& device : placement.devices) {
        Budget& budget = device.budget.is_gpu()
                             ? *std::ranges::find(budgets.gpus, device.budget.ordinal, &Budget::ordinal)
                             : budgets.cpu;
        budget.bytes -= std::min(budget.bytes, device.plan.bytes());
    }
}

// What a draft model must not take from a model: some layers on GPUs, all of them there, and all their experts too.
std::array<bool, 3> gpu_standing(const Placement& placement, const Config& config) {
    const int layers = config.shape.mixers();
    return {placement.gpu_layers() > 0, placement.gpu_layers() == layers, placement.whole_gpu_layers() == layers};
}

// How long a decode step takes, in bytes that a CPU reads meanwhile.
double step_bytes(const Model::Impl& model) {
    const double layer_bytes = static_cast<double>(model.info.decode_bytes) / model.info.layers;
    double bytes = 0;
    for (const LoadedDevice& device : model.network.devices)
        bytes += device.shape.mixers() * (device.is_gpu ? (layer_bytes + gpu_layer_bytes) / gpu_speedup : layer_bytes);
    return bytes;
}

// Without the padding that some files list.
int named_tokens(const Tokenizer& tokenizer) {
    int count = tokenizer.size();
    while (count > 0 && tokenizer.bytes(count - 1).empty()) --count;
    return count;
}

}  // namespace

std::optional<DraftPlan> plan_draft_model(const Checkpoint& checkpoint, const Config& config, const Weights& weights,
                                          DeviceBudgets& found, const ModelOptions& options) {
    if (options.draft_model.empty() || !options.speculate) return std::nullopt;
    DraftPlan draft{options_for_draft(options), {found.budgets}};
    for (Budget& gpu : draft.budgets.budgets.gpus) gpu.share = 0;
    const Checkpoint draft_checkpoint = open_checkpoint(options.draft_model);
    const Config draft_config = read_config(draft_checkpoint, draft.options);
    const Weights draft_weights = find_weights(draft_checkpoint, draft_config, options.quantize);

    const auto place_draft = [&](int tokens) {
        draft.options.cache_tokens = tokens;
        return place_model(draft_checkpoint, draft_config, draft_weights, draft.budgets.budgets, draft.options);
    };
    // The model's placement beside a draft model with so large a cache.
    const auto beside = [&](int tokens) {
        const Placement own = place_draft(tokens);
        Budgets left = found.budgets;
        take_memory(left, own);
        Placement placement = place_model(checkpoint, config, weights, left, options);
        if (!own.fits() || !placement.fits()) placement.cache_tokens = 0;
        return placement;
    };
    const Placement alone = place_model(checkpoint, config, weights, found.budgets, options);
    // On GPUs, whose cache may be many contexts, only a lone request has drafts.
    const int most = std::min(options.cache_tokens > 0 ? alone.cache_tokens : alone.context(),
                              std::max(draft_config.trained_context, options.cache_tokens));
    const int least = options.context > 0 || options.cache_tokens > 0 ? most : std::min(most, least_automatic_context);
    if (draft.options.gpu_layers == ModelOptions::automatic &&
        gpu_standing(beside(least), config) < gpu_standing(alone, config))
        draft.options.gpu_layers = 0;
    if (const Placement own = place_draft(least); !own.fits()) {
        fail(ErrorCode::out_of_memory, "the draft model {} does not fit: {}; lower -c{}, or use a smaller one",
             draft_checkpoint.name(), shortage(own), options.draft_gpu_layers > 0 ? " or -ngld" : "");
    }

    // The two caches grow together.
    const int gpu_layers = beside(least).whole_gpu_layers();
    int fitting = least;
    for (int too_many = most + 1, tokens = most; tokens > fitting;
         tokens = std::midpoint(fitting, too_many) / cache_step * cache_step) {
        const Placement placement = beside(tokens);
        (placement.cache_tokens >= tokens && placement.whole_gpu_layers() >= gpu_layers ? fitting : too_many) = tokens;
    }
    draft.options.cache_tokens = fitting;

    Decision decision = decide_placement(draft_checkpoint, draft_config, draft_weights, draft.budgets, draft.options);
    take_memory(found.budgets, decision.placement);
    draft.plan = std::move(decision.plan);
    return draft;
}

void add_draft_plan(Plan& plan, const Plan& draft) {
    for (const char* lead = "; a draft model takes up to"; const DevicePlan& device : draft.devices) {
        auto own = std::ranges::find(plan.devices, device.name, &DevicePlan::name);
        if (own == plan.devices.end()) own = plan.devices.insert(own, {device.name, device.description});
        own->weight_bytes += device.weight_bytes;
        own->cache_bytes += device.cache_bytes;
        own->scratch_bytes += device.scratch_bytes;
        plan.summary +=
            fmt::format("{} {} more on {}", std::exchange(lead, " and"), size_text(device.bytes()), device.name);
    }
    if (draft.context < plan.context) plan.summary += fmt::format(", for the first {} tokens", draft.context);
}

void check_draft_vocabulary(const Tokenizer& model, const Tokenizer& draft, const std::string& draft_name) {
    const auto [fewer, more] = std::minmax({named_tokens(model), named_tokens(draft)});
    int same = 0;
    while (same < fewer && model.bytes(same) == draft.bytes(same)) ++same;
    if (more - same <= std::min(more / 64, 1024)) return;
    fail(ErrorCode::invalid_argument,
         "{} cannot be the draft model: its vocabulary of {} tokens differs from the model's of {}, from token {} on; "
         "use a smaller model of the same family",
         draft_name, named_tokens(draft), named_tokens(model), same);
}

DraftCosts estimate_draft_costs(const Model::Impl& model) {
    DraftCosts costs{.are_fixed = model.uses_gpu()};
    if (costs.are_fixed && model.info.experts > 0) {
        const LoadedDevice& first = model.network.devices.front();
        costs.row =
            first.is_gpu || first.shape.experts.count == 0 ? gpu_experts_draft_row_cost : experts_draft_row_cost;
    }
    if (const Model::Impl* draft = model.draft_model.get()) {
        costs.pass = step_bytes(*draft) / step_bytes(model);
        costs.backlog_row = costs.pass / (draft->uses_gpu() ? gpu_rows_per_step : cpu_rows_per_step);
    } else if (const std::optional<Mtp>& mtp = model.network.mtp) {
        // Little more than a layer, and the short head.
        costs.pass = 1.2 * (1 - mtp->head_share) / model.info.layers +
                     mtp->head_share * mtp->short_head_rows / model.info.vocabulary_rows +
                     (costs.are_fixed ? gpu_mtp_waiting : 0);
    }
    return costs;
}

}  // namespace qwenrt
