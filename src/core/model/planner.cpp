#include "core/model/planner.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/numbers.h"

namespace qwenrt {
namespace {

constexpr int context_step = 256;
// Each output takes a row of logits, which is 0.6 MB for Qwen.
constexpr int max_outputs = 64;
// A GPU's steps grow towards this, with the memory that the layers and the context leave.
constexpr int largest_gpu_batch = 2048;

// Layers on each GPU, in the budgets' order. The CPU runs the rest.
using Counts = std::vector<int>;

int sum(const Counts& counts) { return std::reduce(counts.begin(), counts.end()); }

struct Choice {
    Counts counts;
    int context;
    int batch;
    bool lends = false;
    bool untied_embedding_on_gpu = false;
};

class Planner {
public:
    Planner(const ModelSizes& model, const Budgets& budgets, const PlanRequest& request)
        : model_(model), budgets_(budgets), request_(request), layers_(model.shape.layers) {}

    [[nodiscard]] Placement place() const {
        Choice choice = with_lending(least_with(choose_counts()));
        const int gpu_layers = sum(choice.counts);
        if (!lay_out(choice).fits()) return lay_out(choice);
        const bool gpus_are_full = is_automatic() && gpu_layers > 0 && gpu_layers < layers_;
        if (!gpus_are_full) choice.context = largest_context(choice);
        if (request_.batch == ModelOptions::automatic && (gpu_layers == layers_ || choice.lends))
            choice.batch = largest_batch(choice);
        // A step reads one row of it, so it comes last. On the GPU, it spares each step a turn of the CPU.
        choice.untied_embedding_on_gpu = true;
        choice.untied_embedding_on_gpu = lay_out(choice).fits();
        return lay_out(choice);
    }

private:
    [[nodiscard]] bool is_automatic() const { return request_.gpu_layers == ModelOptions::automatic; }

    [[nodiscard]] Choice least_with(Counts counts) const {
        return {std::move(counts), request_.least_context,
                request_.batch == ModelOptions::automatic ? usual_batch : request_.batch};
    }

    // Fast prompts are worth the layer or two that their room costs, but not the GPUs' last one.
    [[nodiscard]] Choice with_lending(const Choice& plain) const {
        Choice choice = plain;
        choice.lends = true;
        while (sum(choice.counts) > 0 && sum(plain.counts) < layers_) {
            if (lay_out(choice).fits()) return choice;
            if (!is_automatic()) break;
            --*std::find_if(choice.counts.rbegin(), choice.counts.rend(), [](int count) { return count > 0; });
        }
        return plain;
    }

    [[nodiscard]] Counts choose_counts() const {
        if (budgets_.gpus.empty()) return {};
        int wanted = is_automatic() ? layers_ : std::min(request_.gpu_layers, layers_);
        if (std::ranges::any_of(budgets_.gpus, [](const Budget& gpu) { return gpu.share > 0; })) {
            while (is_automatic() && wanted > 0 && !gpus_hold(by_shares(wanted))) --wanted;
            return by_shares(wanted);
        }
        Counts counts = fill(wanted);
        if (!is_automatic()) counts.front() += wanted - sum(counts);
        return counts;
    }

    // Each GPU takes all that it can, so that a further one is used only for what is left.
    [[nodiscard]] Counts fill(int wanted) const {
        Counts counts;
        for (const Budget& gpu : budgets_.gpus) {
            const int end = layers_ - sum(counts);
            int count = wanted - sum(counts);
            while (count > 0 && !stage(gpu, end - count, end, least_with({}), false).fits()) --count;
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
        return std::ranges::all_of(lay_out(least_with(counts)).stages,
                                   [](const StagePlan& each) { return !each.device.is_gpu() || each.fits(); });
    }

    // Given that the least fits.
    [[nodiscard]] int largest_context(Choice choice) const {
        const auto context = [&](int steps) {
            return std::min(request_.least_context + steps * context_step, request_.most_context);
        };
        int fitting = 0;
        int too_many = ceil_div(request_.most_context - request_.least_context, context_step) + 1;
        while (too_many - fitting > 1) {
            const int middle = std::midpoint(fitting, too_many);
            choice.context = context(middle);
            (lay_out(choice).fits() ? fitting : too_many) = middle;
        }
        return context(fitting);
    }

    [[nodiscard]] int largest_batch(Choice choice) const {
        for (choice.batch = largest_gpu_batch; choice.batch > usual_batch && !lay_out(choice).fits();)
            choice.batch /= 2;
        return choice.batch;
    }

    [[nodiscard]] Placement lay_out(const Choice& choice) const {
        Placement placement{.context = choice.context};
        const bool gpu_embeds =
            (model_.tied_head || choice.untied_embedding_on_gpu) && std::ranges::count(choice.counts, layers_) == 1;
        const int cpu_layers = layers_ - sum(choice.counts);
        std::uint64_t pinned_bytes = 0;
        int end = layers_;
        for (std::size_t gpu = 0; gpu < choice.counts.size(); end -= choice.counts[gpu++]) {
            if (choice.counts[gpu] == 0) continue;
            const Budget& budget = budgets_.gpus[gpu];
            const int first = end - choice.counts[gpu];
            placement.stages.push_back(
                stage(budget, first, end, choice, gpu_embeds, choice.lends && first == cpu_layers));
            pinned_bytes += budget.footprint.pinned_bytes(placement.stages.back().shape);
        }
        if (!gpu_embeds) {
            placement.stages.push_back(stage(budgets_.cpu, 0, end, choice, true));
            placement.stages.back().plan.scratch_bytes += pinned_bytes;
        }
        std::ranges::reverse(placement.stages);
        return placement;
    }

    [[nodiscard]] std::uint64_t largest_linear(const Budget& gpu) const {
        std::uint64_t largest = 0;
        for (const std::vector<MatrixShape>& parts : model_.linears) {
            std::uint64_t bytes = 0;
            for (const MatrixShape& part : parts)
                bytes += std::max(gpu.footprint.weight_bytes(part), budgets_.cpu.footprint.weight_bytes(part));
            largest = std::max(largest, bytes);
        }
        return largest;
    }

    [[nodiscard]] StagePlan stage(const Budget& device, int first, int end, const Choice& choice, bool embeds,
                                  bool borrows = false) const {
        const bool has_head = end == layers_;
        DeviceShape shape = model_.shape;
        shape.layers = end - first;
        shape.pages = ceil_div(choice.context, page_tokens);
        shape.max_rows = std::min(choice.batch, choice.context);
        shape.max_outputs = has_head ? std::min(shape.max_rows, max_outputs) : 0;
        shape.borrowed_bytes = borrows ? largest_linear(device) : 0;

        const auto& bytes_of = device.footprint.weight_bytes;
        std::uint64_t weight_bytes = has_head ? bytes_of(model_.head) : 0;
        if (embeds && !(has_head && model_.tied_head)) weight_bytes += bytes_of(model_.embedding);
        for (int layer = first; layer < end; ++layer) {
            for (const MatrixShape& matrix : model_.layers[layer]) weight_bytes += bytes_of(matrix);
        }
        return {device,
                first,
                shape,
                {device.name, device.description_with_tier(), shape.layers, weight_bytes, shape.cache_bytes(),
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
