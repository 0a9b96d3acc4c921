#include "core/engine/sampling_options.h"

#include <limits>
#include <random>
#include <string_view>

#include "core/base/fail.h"

namespace qwenrt {
namespace {

constexpr float largest_float = std::numeric_limits<float>::max();

template <class T>
T checked(std::string_view name, T value, T lowest, T highest, std::string_view range) {
    if (value >= lowest && value <= highest) return value;
    fail(ErrorCode::invalid_argument, "{} is {}, but must be {}", name, value, range);
}

std::uint64_t random_seed() {
    std::random_device device;
    return std::uniform_int_distribution<std::uint64_t>{}(device);
}

}  // namespace

Sampling resolve_sampling(const Sampling& wanted, const Sampling& recommended) {
    const auto choose = [&](auto field) { return wanted.*field ? *(wanted.*field) : (recommended.*field).value(); };
    const auto penalty = [&](std::string_view name, auto field) {
        return checked(name, (wanted.*field).value_or((recommended.*field).value_or(0)), -2.0F, 2.0F, "from -2 to 2");
    };
    return {
        .temperature =
            checked("temperature", choose(&Sampling::temperature), 0.0F, largest_float, "0 (greedy) or more"),
        .top_k = checked("top_k", choose(&Sampling::top_k), 0, std::numeric_limits<int>::max(), "0 (off) or more"),
        .top_p = checked("top_p", choose(&Sampling::top_p), 0.0F, 1.0F, "from 0 to 1 (off)"),
        .min_p = checked("min_p", choose(&Sampling::min_p), 0.0F, 1.0F, "from 0 (off) to 1"),
        .repeat_penalty = checked("repeat_penalty", choose(&Sampling::repeat_penalty),
                                  std::numeric_limits<float>::min(), largest_float, "above 0; 1 is off"),
        .seed = wanted.seed ? *wanted.seed : random_seed(),
        .presence_penalty = penalty("presence_penalty", &Sampling::presence_penalty),
        .frequency_penalty = penalty("frequency_penalty", &Sampling::frequency_penalty),
    };
}

void check_dry(const DryOptions& dry) {
    checked("dry.multiplier", dry.multiplier, 0.0F, largest_float, "0 (off) or more");
    checked("dry.base", dry.base, 1.0F, largest_float, "1 or more");
    checked("dry.allowed_length", dry.allowed_length, 1, no_token_limit, "1 or more");
    checked("dry.last_tokens", dry.last_tokens, 0, no_token_limit, "0 (off) or more");
    if (!dry.breakers) return;
    checked<std::size_t>("the number of DRY's breakers", dry.breakers->size(), 0, 64, "at most 64");
    for (const std::string& breaker : *dry.breakers)
        checked<std::size_t>("the length of a DRY breaker", breaker.size(), 1, longest_dry_breaker, "1 to 64 bytes");
}

}  // namespace qwenrt
