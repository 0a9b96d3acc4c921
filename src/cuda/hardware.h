#pragma once

#include "cuda/tier.h"

namespace qwenrt::cuda {

// What a GPU, running this build's code, offers.
struct Hardware {
    int ordinal = 0;
    int architecture = 0;  // the GPU's own, 75 for sm_75
    Tier tier = Tier::dp4a;
    bool dependent_launch = false;
    int multiprocessors = 0;
    int shared_bytes = 0;  // the most that a block may ask for
    int l2_bytes = 0;
};

// Throws out_of_memory or device if the GPU cannot be opened, or cannot run this build's code.
Hardware open_gpu(int ordinal);

}  // namespace qwenrt::cuda
