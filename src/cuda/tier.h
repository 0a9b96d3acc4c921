#pragma once

#include "qwenrt/device.h"

namespace qwenrt::cuda {

// Which kernels a GPU runs.
//   dp4a     No tensor cores: the GTX 16 series, the T400 to T2000, and GPUs before sm_75.
//   turing   Prompts by sm_75's mma shapes.
//   ampere   Prompts by those of sm_80 and later. These three keep weights in planes, and decode by dp4a.
//   bf16     From sm_80 on. Weights are in tiles, and decode on tensor cores too.
using Tier = GpuTier;

// For prompt rows, and on the bf16 tier for decode rows too.
constexpr bool attends_on_tensor_cores(Tier tier, int head_size) {
    return tier != Tier::dp4a && (head_size == 64 || head_size == 128 || head_size == 256);
}

constexpr bool fuses_decode_attention(Tier tier, int head_size) {
    return tier == Tier::bf16 && attends_on_tensor_cores(tier, head_size);
}

}  // namespace qwenrt::cuda
