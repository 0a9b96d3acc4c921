#include "core/engine/sampler_chain.h"

#include <algorithm>
#include <limits>
#include <numbers>
#include <utility>

#include "core/backend/candidates.h"
#include "core/base/fail.h"

namespace qwenrt {
namespace {

constexpr Sampling all_off{.temperature = 1, .top_k = 0, .top_p = 1, .min_p = 0, .repeat_penalty = 1};

bool is_off(SamplerStep step, const Sampling& sampling, const DryPenalty& dry) {
    switch (step) {
        case SamplerStep::penalties:
            return sampling.repeat_penalty == 1 && sampling.presence_penalty.value_or(0) == 0 &&
                   sampling.frequency_penalty.value_or(0) == 0;
        case SamplerStep::dry:
            return !dry.is_on();
        case SamplerStep::temperature:
            return sampling.temperature == 1;
        case SamplerStep::top_k:
            return sampling.top_k == 0;
        case SamplerStep::top_p:
            return sampling.top_p == 1;
        case SamplerStep::min_p:
            return sampling.min_p == 0;
    }
    fail(ErrorCode::invalid_argument, "samplers holds {}, which is no step", static_cast<int>(step));
}

// `sampling` with all other steps off.
Sampling only_steps(const Sampling& sampling, std::span<const SamplerStep> steps) {
    Sampling result = all_off;
    result.seed = sampling.seed;
    const auto keep = [&](SamplerStep step, auto... fields) {
        if (std::ranges::count(steps, step) > 0) ((result.*fields = sampling.*fields), ...);
    };
    keep(SamplerStep::penalties, &Sampling::repeat_penalty, &Sampling::presence_penalty, &Sampling::frequency_penalty);
    keep(SamplerStep::temperature, &Sampling::temperature);
    keep(SamplerStep::top_k, &Sampling::top_k);
    keep(SamplerStep::top_p, &Sampling::top_p);
    keep(SamplerStep::min_p, &Sampling::min_p);
    return result;
}

// Candidates by rising token, whose logits are yet to be divided by `divisor`. Dividing might overflow them.
struct CandidateList {
    std::vector<Candidate> candidates;
    float divisor = 1;

    [[nodiscard]] std::vector<Weighted> weights() const {
        const float best = std::ranges::max(candidates, {}, &Candidate::logit).logit;
        const float scale = std::numbers::log2e_v<float> / divisor;
        std::vector<Weighted> result;
        result.reserve(candidates.size());
        for (const auto& [token, logit] : candidates)
            result.push_back({token, logit == best ? 1 : exp2_negative((best - logit) * scale)});
        return result;
    }

    void keep_best(std::size_t count) {
        if (count >= candidates.size()) return;
        std::ranges::nth_element(candidates, candidates.begin() + static_cast<std::ptrdiff_t>(count), ranks_before);
        candidates.resize(count);
        std::ranges::sort(candidates, {}, &Candidate::token);
    }

    void keep_top_p(float share) {
        std::vector<Weighted> nucleus = weights();
        keep_nucleus(nucleus, share * mass(nucleus));
        keep_best(nucleus.size());
    }

    void keep_min_p(float least) {
        keep_best(std::ranges::count_if(weights(), [&](const Weighted& token) { return token.weight >= least; }));
    }

    // Scaling commutes with the repetition penalty, and not with a bias.
    void adjust(const RowQuery& query) {
        const auto change = [&](Token token, const auto& of_logit) {
            const auto found = std::ranges::lower_bound(candidates, token, {}, &Candidate::token);
            constexpr float largest = std::numeric_limits<float>::max();
            if (found != candidates.end() && found->token == token)
                found->logit = std::clamp(of_logit(std::clamp(found->logit, -largest, largest)), -largest, largest);
        };
        for (const Token token : query.penalized)
            change(token, [&](float logit) { return penalize(logit, query.repeat_penalty); });
        for (const TokenBias& entry : query.bias)
            change(entry.token, [&](float logit) { return logit + entry.bias * divisor; });
    }
};

}  // namespace

SamplerPlan::SamplerPlan(const Sampling& sampling, const DryPenalty& dry,
                         const std::optional<std::vector<SamplerStep>>& order) {
    std::vector<SamplerStep> wanted =
        order.value_or(std::vector{SamplerStep::penalties, SamplerStep::dry, SamplerStep::temperature,
                                   SamplerStep::top_k, SamplerStep::top_p, SamplerStep::min_p});
    for (const SamplerStep step : wanted) {
        if (std::ranges::count(wanted, step) > 1) fail(ErrorCode::invalid_argument, "samplers holds a step twice");
    }
    std::erase_if(wanted, [&](SamplerStep step) { return is_off(step, sampling, dry); });
    // Penalties that come first are still the device's work.
    auto late = wanted.begin();
    for (const SamplerStep step : {SamplerStep::penalties, SamplerStep::dry}) {
        if (late != wanted.end() && *late == step) ++late;
    }
    if (std::ranges::is_sorted(wanted)) late = wanted.end();
    usual = only_steps(sampling, {wanted.begin(), late});
    has_early_dry = std::find(wanted.begin(), late, SamplerStep::dry) != late;
    steps.assign(late, wanted.end());
}

SamplerChain::SamplerChain(std::vector<SamplerStep> steps, const Sampling& sampling, int real_tokens,
                           const DryPenalty& dry)
    : steps_(std::move(steps)),
      sampling_(sampling),
      penalties_(std::ranges::count(steps_, SamplerStep::penalties) > 0 ? sampling : all_off, real_tokens, {}),
      dry_(all_off, real_tokens, {}, std::ranges::count(steps_, SamplerStep::dry) > 0 ? dry : DryPenalty()) {}

int SamplerChain::candidates_needed() const {
    int needed = 0;
    bool needs_total = false;  // top-p does, of what it is given
    for (const SamplerStep step : steps_) {
        if (step == SamplerStep::penalties || step == SamplerStep::dry) break;
        if (step == SamplerStep::temperature && sampling_.temperature == 0) return 1;
        if (step == SamplerStep::top_k && !needs_total) needed = *sampling_.top_k;
        needs_total = needs_total || step == SamplerStep::top_p;
    }
    return needed;
}

void SamplerChain::observe(std::span<const Token> sequence, std::span<const Token> draft) {
    penalties_.observe(sequence, draft);
    dry_.observe(sequence, draft);
}

std::vector<Weighted> SamplerChain::apply(std::vector<Candidate> candidates, int row) const {
    if (!std::ranges::is_sorted(candidates, {}, &Candidate::token))
        std::ranges::sort(candidates, {}, &Candidate::token);
    CandidateList list{std::move(candidates)};
    for (const SamplerStep step : steps_) {
        switch (step) {
            case SamplerStep::penalties:
                list.adjust(penalties_.query(row));
                break;
            case SamplerStep::dry:
                list.adjust(dry_.query(row));
                break;
            case SamplerStep::temperature:
                list.divisor = std::max(*sampling_.temperature, std::numeric_limits<float>::min());
                if (sampling_.temperature == 0) list.keep_best(1);
                break;
            case SamplerStep::top_k:
                list.keep_best(*sampling_.top_k);
                break;
            case SamplerStep::top_p:
                list.keep_top_p(*sampling_.top_p);
                break;
            case SamplerStep::min_p:
                list.keep_min_p(*sampling_.min_p);
                break;
        }
    }
    std::vector<Weighted> weights = list.weights();
    std::erase_if(weights, [](const Weighted& token) { return token.weight == 0; });
    return weights;
}

}  // namespace qwenrt
