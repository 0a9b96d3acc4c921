#include "core/model/planning/planner.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/base/numbers.h"

namespace qwenrt {
namespace {

// Steps grow towards this where a GPU runs prompts. With experts they do anywhere, as each gets only a few of the rows.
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
    int cpu_expert_layers;  // the first so many keep their experts on the CPU, wherever their routers are
    bool streams_prompts = false;
    bool untied_embedding_on_gpu = false;
};

class Planner {
public:
    Planner(const ModelSizes& model, const Budgets& budgets, const PlanRequest& request)
        : model_(model), budgets_(budgets), request_(request), layers_(model.shape.mixers()) {}

    [[nodiscard]] Placement place() const {
        Choice choice = least_with(choose_counts());
        choice = has_experts() ? with_experts(choice) : with_streaming(choice);
        const int gpu_layers = sum(choice.counts);
        if (!lay_out(choice).fits()) return lay_out(choice);
        const bool grows_batch = request_.batch == ModelOptions::automatic;
        if (grows_batch && has_experts()) choice.batch = largest_batch(choice);
        const bool gpus_are_full = is_automatic() && gpu_layers > 0 && gpu_layers < layers_;
        if (choice.states > 0) {
            if (!gpus_are_full)
                choice.cache_tokens =
                    largest_cache(choice, std::clamp(ample_cache, choice.cache_tokens, request_.most_tokens));
            choice.states = most_states(choice);
        }
        if (!gpus_are_full) choice.cache_tokens = largest_cache(choice, request_.most_tokens);
        if (grows_batch && (gpu_layers == layers_ || choice.streams_prompts)) choice.batch = largest_batch(choice);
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
    [[nodiscard]] bool has_shares() const {
        return std::ranges::any_of(budgets_.gpus, [](const Budget& gpu) { return gpu.share > 0; });
    }
    [[nodiscard]] bool has_experts() const { return model_.shape.experts.count > 0; }

    [[nodiscard]] Choice least_with(Counts counts) const {
        return {std::move(counts), request_.least_tokens,
                request_.batch == ModelOptions::automatic ? usual_batch : request_.batch,
                model_.shape.delta_net.layers > 0 ? least_states : 0, has_experts() ? layers_ : 0};
    }

    // Fast prompts are worth the layer or two that their room costs, but not the GPUs' last one.
    [[nodiscard]] Choice with_streaming(const Choice& plain) const {
        Choice choice = plain;
        choice.streams_prompts = true;
        while (sum(choice.counts) > 0 && sum(plain.counts) < layers_) {
            if (lay_out(choice).fits()) return choice;
            if (!is_automatic()) break;
            --*std::find_if(choice.counts.rbegin(), choice.counts.rend(), [](int count) { return count > 0; });
        }
        return plain;
    }

    // The GPUs keep the mixers of `bare`. If the CPU has experts, a step that streams them takes as long whatever its
    // rows, so room for long ones comes next. Experts get the rest.
    [[nodiscard]] Choice with_experts(const Choice& bare) const {
        if (sum(bare.counts) == 0) return bare;
        Choice plain = with_most_experts(bare);
        if (plain.cpu_expert_layers == 0 && sum(plain.counts) == layers_) return plain;
        Choice streaming = bare;
        streaming.streams_prompts = true;
        if (request_.batch == ModelOptions::automatic) streaming.batch = largest_gpu_batch;
        for (; streaming.batch >= bare.batch; streaming.batch /= 2) {
            Choice choice = with_most_experts(streaming);
            const Placement placement = lay_out(choice);
            if (placement.fits() && placement.streams_prompts() &&
                placement.least_streamed_rows <= placement.devices.front().shape.max_rows)
                return choice;
        }
        return plain;
    }

    [[nodiscard]] Choice with_most_experts(Choice choice) const {
        const int wanted = sum(choice.counts);
        const auto leaving = [&](int cpu_expert_layers) {
            choice.cpu_expert_layers = cpu_expert_layers;
            choice.counts = share_out(choice, wanted);
            return choice;
        };
        if (request_.cpu_expert_layers != ModelOptions::automatic)
            return leaving(std::min(request_.cpu_expert_layers, layers_));
        int too_few = -1;
        int enough = layers_;
        while (enough - too_few > 1) {
            const int middle = std::midpoint(too_few, enough);
            (gpus_hold(leaving(middle)) ? enough : too_few) = middle;
        }
        return leaving(enough);
    }

    [[nodiscard]] Counts choose_counts() const {
        if (budgets_.gpus.empty()) return {};
        if (!is_automatic()) return share_out(least_with({}), std::min(request_.gpu_layers, layers_));
        if (!has_shares()) return fill(least_with({}), layers_);
        int wanted = layers_;
        while (wanted > 0 && !gpus_hold(least_with(by_shares(wanted)))) --wanted;
        return by_shares(wanted);
    }

    // Exactly so many layers, even if they do not fit.
    [[nodiscard]] Counts share_out(const Choice& choice, int wanted) const {
        if (has_shares()) {
            // Layers without their experts are so small that they would leave the last GPU's share empty.
            const int whole = std::min(wanted, layers_ - choice.cpu_expert_layers);
            if (whole == 0 || request_.cpu_expert_layers != ModelOptions::automatic) return by_shares(wanted);
            Counts counts = by_shares(whole);
            counts.back() += wanted - whole;
            return counts;
        }
        Counts counts = fill(choice, wanted);
        counts.front() += wanted - sum(counts);
        return counts;
    }

    // Each GPU takes all that it can, so that a further one is used only for what is left. The last one borrows.
    [[nodiscard]] Counts fill(Choice choice, int wanted) const {
        const bool streams = choice.streams_prompts;
        Counts& counts = choice.counts;
        for (counts.clear(); counts.size() < budgets_.gpus.size();) {
            for (counts.push_back(wanted - sum(counts)); counts.back() > 0; --counts.back()) {
                choice.streams_prompts = streams && sum(counts) == wanted;
                if (gpus_hold(choice)) break;
            }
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

    [[nodiscard]] bool gpus_hold(const Choice& choice) const {
        return std::ranges::all_of(lay_out(choice).devices,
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

    // The GPUs take the layers from the model's end. A CPU that has any blocks has the first.
    [[nodiscard]] const Budget& device_of(const BlockSizes& block, const Choice& choice) const {
        if (block.kind == BlockKind::experts && block.layer < choice.cpu_expert_layers) return budgets_.cpu;
        const bool gpu_embeds = choice.cpu_expert_layers == 0 && (model_.tied_head || choice.untied_embedding_on_gpu) &&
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
        return qwenrt::lay_out(model_, request_, assignment);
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
