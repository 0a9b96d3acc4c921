#include "common/sampler_names.h"

#include <algorithm>
#include <array>
#include <optional>

#include "common/values.h"

namespace qwenrt::tools {
namespace {

struct SamplerName {
    std::string_view spellings;  // without hyphens and underscores
    std::optional<SamplerStep> step;
};

constexpr std::array sampler_names = {
    SamplerName{"e,penalties", SamplerStep::penalties},
    SamplerName{"d,dry", SamplerStep::dry},
    SamplerName{"t,temperature,temp", SamplerStep::temperature},
    SamplerName{"k,topk", SamplerStep::top_k},
    SamplerName{"p,topp,nucleus", SamplerStep::top_p},
    SamplerName{"m,minp", SamplerStep::min_p},
    SamplerName{"y,typp,typ,typical,typicalp,x,xtc,s,topnsigma,a,adaptivep,f,tfsz,tfs", std::nullopt},
};

}  // namespace

std::vector<SamplerStep> parse_samplers(const std::vector<std::string>& names) {
    std::vector<SamplerStep> steps;
    for (const std::string& name : names) {
        std::string plain = lower_case(name);
        std::erase_if(plain, [](char letter) { return letter == '_' || letter == '-' || letter == ' '; });
        if (plain.empty()) continue;
        const auto* found = std::ranges::find_if(sampler_names, [&](const SamplerName& one) {
            return std::ranges::count(split_list(one.spellings), plain) > 0;
        });
        if (found == sampler_names.end())
            fail<UsageError>("'{:.60}' is not one of penalties, dry, temperature, top_k, top_p, min_p", name);
        if (!found->step) continue;
        if (std::ranges::count(steps, *found->step) > 0) fail<UsageError>("'{:.60}' comes twice", name);
        steps.push_back(*found->step);
    }
    return steps;
}

std::vector<std::string> split_letters(std::string_view letters) {
    std::vector<std::string> names;
    for (const char letter : letters) names.emplace_back(1, letter);
    return names;
}

}  // namespace qwenrt::tools
