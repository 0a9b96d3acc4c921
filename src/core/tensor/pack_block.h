#pragma once

#include "core/tensor/quant_blocks.h"

namespace qwenrt {

// The reverse of unpack_block, for Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q4_K, Q5_K and Q6_K.
void pack_block(TensorType type, const QuantBlock& block, std::byte* stored);

}  // namespace qwenrt
