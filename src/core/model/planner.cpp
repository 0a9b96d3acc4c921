#include "core/model/planner.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/numbers.h"

namespace qwenrt {
namespace {

constexpr int context_step = 256;
// Each output takes a row of logits, which is 0.6 MB for Qwen.
constexpr int max_outputs = 16;

// Layers on each GPU, in the budgets' order. The CPU runs the rest.
using Counts = std::vector<int>;

int sum(const Counts& counts) { return std::reduce(counts.begin(), counts.end()); }

class Planner {
public:
    Planner(const ModelSizes& model, const Budgets& budgets, const PlanRequest& request)
        : model_(model), budgets_(budgets), request_(request), layers_(model.shape.layers) {}

    [[nodiscard]] Placement place() const {
        const Counts counts = choose_counts();
        Placement least = lay_out(counts, request_.least_context);
        const bool gpus_are_full =
            request_.gpu_layers == ModelOptions::automatic && sum(counts) > 0 && sum(counts) < layers_;
        return gpus_are_full || !least.fits() ? least : lay_out(counts, largest_context(counts));
    }

private:
    [[nodiscard]] Counts choose_counts() const {
        if (budgets_.gpus.empty()) return {};
        const bool is_automatic = request_.gpu_layers == ModelOptions::automatic;
        int wanted = is_automatic ? layers_ : std::min(request_.gpu_layers, layers_);
        if (std::ranges::any_of(budgets_.gpus, [](const Budget& gpu) { return gpu.share > 0; })) {
            while (is_automatic && wanted > 0 && !gpus_hold(by_shares(wanted))) --wanted;
            return by_shares(wanted);
        }
        Counts counts = fill(wanted);
        if (!is_automatic) counts.front() += wanted - sum(counts);
        return counts;
    }

    // Each GPU takes all that it can, so that a further one is used only for what is left.
    [[nodiscard]] Counts fill(int wanted) const {
        Counts counts;
        for (const Budget& gpu : budgets_.gpus) {
            const int end = layers_ - sum(counts);
            int count = wanted - sum(counts);
            while (count > 0 && !stage(gpu, end - count, end, request_.least_context, false, end == layers_).fits())
                --count;
            counts.push_back(count);
        }
        return counts;
    }

    [[nodiscard]] Counts by_shares(int wanted) const {
        double total = 0;
        for (const Budget& gpu : budgets_.gpus) total += gpu.share;
        Counts counts;
        double so_far = 0;
        for (const Budget& gpu : budgets_.gpus) {
            so_far += gpu.share;
            counts.push_back(static_cast<int>(std::lround(wanted * so_far / total)) - sum(counts));
        }
        return counts;
    }

    [[nodiscard]] bool gpus_hold(const Counts& counts) const {
        return std::ranges::all_of(lay_out(counts, request_.least_context).stages,
                                   [](const StagePlan& each) { return !each.device.is_gpu() || each.fits(); });
    }

    // Given that the least fits.
    [[nodiscard]] int largest_context(const Counts& counts) const {
        const auto context = [&](int steps) {
            return std::min(request_.least_context + steps * context_step, request_.most_context);
        };
        int fitting = 0;
        int too_many = ceil_div(request_.most_context - request_.least_context, context_step) + 1;
        while (too_many - fitting > 1) {
            const int middle = std::midpoint(fitting, too_many);
            (lay_out(counts, context(middle)).fits() ? fitting : too_many) = middle;
        }
        return context(fitting);
    }

    // A step reads one row of the embedding, so it goes on a GPU only where the head there is the same matrix.
    [[nodiscard]] Placement lay_out(const Counts& counts, int context) const {
        Placement placement{.context = context};
        const bool gpu_embeds = model_.tied_head && std::ranges::count(counts, layers_) == 1;
        int end = layers_;
        for (std::size_t gpu = 0; gpu < counts.size(); end -= counts[gpu++]) {
            if (counts[gpu] == 0) continue;
            placement.stages.push_back(
                stage(budgets_.gpus[gpu], end - counts[gpu], end, context, gpu_embeds, end == layers_));
        }
        if (!gpu_embeds) placement.stages.push_back(stage(budgets_.cpu, 0, end, context, true, end == layers_));
        std::ranges::reverse(placement.stages);
        return placement;
    }

    [[nodiscard]] StagePlan stage(const Budget& device, int first, int end, int context, bool embeds,
                                  bool has_head) const {
        DeviceShape shape = model_.shape;
        shape.layers = end - first;
        shape.pages = ceil_div(context, page_tokens);
        shape.max_rows = std::min(request_.batch, context);
        shape.max_outputs = has_head ? std::min(shape.max_rows, max_outputs) : 0;

        const auto bytes_of = device.footprint.weight_bytes;
        std::uint64_t weight_bytes = has_head ? bytes_of(model_.head) : 0;
        if (embeds && !(has_head && model_.tied_head)) weight_bytes += bytes_of(model_.embedding);
        for (int layer = first; layer < end; ++layer) {
            for (const MatrixShape& matrix : model_.layers[layer]) weight_bytes += bytes_of(matrix);
        }
        return {device,
                first,
                shape,
                {device.name, device.description, shape.layers, weight_bytes, shape.cache_bytes(),
                 device.footprint.scratch_bytes(shape)}};
    }

    const ModelSizes& model_;
    const Budgets& budgets_;
    const PlanRequest& request_;
    int layers_;
};

}  // namespace

bool Placement::fits() const { return std::ranges::all_of(stages, &StagePlan::fits); }

int Placement::gpu_layers() const {
    int layers = 0;
    for (const StagePlan& stage : stages) layers += stage.device.is_gpu() ? stage.shape.layers : 0;
    return layers;
}

Placement place(const ModelSizes& model, const Budgets& budgets, const PlanRequest& request) {
    return Planner(model, budgets, request).place();
}

}  // namespace qwenrt
