#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cuda/tier.h"

namespace qwenrt::cuda {

// What a GPU, running this build's code, offers.
struct Hardware {
    int ordinal = 0;
    int architecture = 0;  // the GPU's own, 75 for sm_75
    Tier tier = Tier::automatic;
    bool expands_prompts = false;  // on the bf16 tier: long prompts go to cuBLAS as BF16, and not to the int8 kernel
    bool dependent_launch = false;
    int multiprocessors = 0;
    int shared_bytes = 0;  // the most that a block may ask for
    int l2_bytes = 0;

    // Its own, then those to fall back on.
    [[nodiscard]] std::vector<Tier> tiers() const {
        if (tier == Tier::bf16) return {Tier::bf16, Tier::ampere, Tier::dp4a};
        return tier == Tier::dp4a ? std::vector{tier} : std::vector{tier, Tier::dp4a};
    }
};

// A GeForce multiplies BF16 at a quarter of its int8 rate, and a small GPU cannot spare an expanded matrix.
constexpr bool suits_expanded_prompts(std::string_view name, std::uint64_t total_bytes) {
    return name.find("GeForce") == std::string_view::npos && total_bytes >= std::uint64_t{14} << 30;
}

// On its best tier, unless another of its tiers is named. Throws out_of_memory or device if the GPU cannot be opened,
// or cannot run this build's code.
Hardware open_gpu(int ordinal, Tier tier = Tier::automatic);

// As "0000:01:00.0".
std::string bus_address(int ordinal);

}  // namespace qwenrt::cuda
