#pragma once

namespace qwenrt::cuda {

// Which instructions the prompt kernels multiply with. Decode kernels are the same on every tier.
enum class Tier {
    dp4a,    // no usable tensor cores: the GTX 16 series, the T400 to T2000, and GPUs before sm_75
    turing,  // sm_75's mma shapes
    ampere,  // those of sm_80 and later
};

}  // namespace qwenrt::cuda
