#include "core/model/planning/planner.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/numbers.h"

namespace qwenrt {
namespace {

constexpr int cache_step = 256;
// A GPU's steps grow towards this, with the memory that the layers and the context leave.
constexpr int largest_gpu_batch = 2048;

// A hybrid's: one for a request, and those that its chat leaves after the system message, the prompt and the answer.
constexpr int least_states = 4;
// More states come before a cache that is longer than this.
constexpr int ample_cache = 32768;

// Layers on each GPU, in the budgets' order. The CPU runs the rest.
using Counts = std::vector<int>;

int sum(const Counts& counts) { return std::reduce(counts.begin(), counts.end()); }

struct Choice {
    Counts counts;
    int cache_tokens;
    int batch;
    int states;
    bool streams_prompts = false;
    bool untied_embedding_on_gpu = false;
};

class Planner {
public:
    Planner(const ModelSizes& model, const Budgets& budgets, const PlanRequest& request)
        : model_(model), budgets_(budgets), request_(request), layers_(model.shape.mixers()) {}

    [[nodiscard]] Placement place() const {
        Choice choice = with_streaming(least_with(choose_counts()));
        const int gpu_layers = sum(choice.counts);
        if (!lay_out(choice).fits()) return lay_out(choice);
        const bool gpus_are_full = is_automatic() && gpu_layers > 0 && gpu_layers < layers_;
        if (choice.states > 0) {
            if (!gpus_are_full)
                choice.cache_tokens =
                    largest_cache(choice, std::clamp(ample_cache, choice.cache_tokens, request_.most_tokens));
            choice.states = most_states(choice);
        }
        if (!gpus_are_full) choice.cache_tokens = largest_cache(choice, request_.most_tokens);
        if (request_.batch == ModelOptions::automatic && (gpu_layers == layers_ || choice.streams_prompts))
            choice.batch = largest_batch(choice);
        // A step reads one row of it, so it comes last. On the GPU, it spares each step a turn of the CPU.
        choice.untied_embedding_on_gpu = true;
        choice.untied_embedding_on_gpu = lay_out(choice).fits();
        if (request_.fills_gpus && gpu_layers == layers_ && choice.cache_tokens == request_.most_tokens) {
            const std::int64_t wanted = std::int64_t{request_.parallel} * round_up(request_.context, page_tokens);
            choice.cache_tokens = largest_cache(choice, static_cast<int>(std::min<std::int64_t>(wanted, max_context)));
        }
        return lay_out(choice);
    }

private:
    [[nodiscard]] bool is_automatic() const { return request_.gpu_layers == ModelOptions::automatic; }
    [[nodiscard]] bool has_experts() const { return model_.shape.experts.count > 0; }

    [[nodiscard]] Choice least_with(Counts counts) const {
        return {std::move(counts), request_.least_tokens,
                request_.batch == ModelOptions::automatic ? usual_batch : request_.batch,
                model_.shape.delta_net.layers > 0 ? least_states : 0};
    }

    // Fast prompts are worth the layer or two that their room costs, but not the GPUs' last one.
    [[nodiscard]] Choice with_streaming(const Choice& plain) const {
        if (has_experts()) return plain;
        Choice choice = plain;
        choice.streams_prompts = true;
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
        while (counts.size() < budgets_.gpus.size()) {
            counts.push_back(wanted - sum(counts));
            while (counts.back() > 0 && !gpus_hold(counts)) --counts.back();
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
        return std::ranges::all_of(lay_out(least_with(counts)).devices,
                                   [](const PlacedDevice& each) { return !each.budget.is_gpu() || each.fits(); });
    }

    // Given that the choice fits as it is.
    [[nodiscard]] int largest_cache(Choice choice, int most) const {
        const int least = choice.cache_tokens;
        const auto tokens = [&](int steps) { return std::min(least + steps * cache_step, most); };
        int fitting = 0;
        int too_many = ceil_div(most - least, cache_step) + 1;
        while (too_many - fitting > 1) {
            const int middle = std::midpoint(fitting, too_many);
            choice.cache_tokens = tokens(middle);
            (lay_out(choice).fits() ? fitting : too_many) = middle;
        }
        return tokens(fitting);
    }

    // Each user who takes turns keeps two.
    [[nodiscard]] int most_states(Choice choice) const {
        for (choice.states = 2 * (request_.parallel + least_states);
             choice.states > least_states && !lay_out(choice).fits();)
            --choice.states;
        return choice.states;
    }

    [[nodiscard]] int largest_batch(Choice choice) const {
        for (choice.batch = largest_gpu_batch; choice.batch > usual_batch && !lay_out(choice).fits();)
            choice.batch /= 2;
        return choice.batch;
    }

    // The GPUs take the layers from the model's end, but no experts. A CPU that has any blocks has the first.
    [[nodiscard]] const Budget& device_of(const BlockSizes& block, const Choice& choice) const {
        if (block.experts.count > 0) return budgets_.cpu;
        const bool gpu_embeds = !has_experts() && (model_.tied_head || choice.untied_embedding_on_gpu) &&
                                std::ranges::count(choice.counts, layers_) == 1;
        if (block.kind == BlockKind::embedding && !gpu_embeds) return budgets_.cpu;
        int first = layers_;
        for (std::size_t gpu = 0; gpu < choice.counts.size(); ++gpu) {
            first -= choice.counts[gpu];
            if (block.layer >= first) return budgets_.gpus[gpu];
        }
        return budgets_.cpu;
    }

    [[nodiscard]] Placement lay_out(const Choice& choice) const {
        Assignment assignment{.cache_tokens = choice.cache_tokens,
                              .batch = choice.batch,
                              .streams_prompts = choice.streams_prompts,
                              .states = choice.states};
        for (const BlockSizes& block : model_.blocks) assignment.devices.push_back(&device_of(block, choice));
        return qwenrt::lay_out(model_, budgets_.cpu, request_, assignment);
    }

    const ModelSizes& model_;
    const Budgets& budgets_;
    const PlanRequest& request_;
    int layers_;
};

}  // namespace

Placement place(const ModelSizes& model, const Budgets& budgets, const PlanRequest& request) {
    return Planner(model, budgets, request).place();
}

}  // namespace qwenrt
