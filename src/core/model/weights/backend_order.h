// The blocks hold their weights in GGUF's order. A hybrid's must be put in the one that backends know.
//
// Backends turn every pair (i, i + head_size / 2). Where RoPE turns fewer, the dimensions of queries and keys are moved
// alike, which changes no score, so that those pairs come first. The others get a frequency of 0.
#pragma once

#include <span>
#include <vector>

#include "core/model/blocks.h"

namespace qwenrt {

// At most max_parts, whose outputs side by side are a row of the product's buffer.
std::vector<MatrixSource> backend_parts(const LinearSpec& linear, const Config& config);

// Of a query's or a key's norm. If RoPE turns only a part of the head, this takes on its magnitude.
std::vector<float> backend_head_norm(const std::vector<float>& norm, const Config& config);

// `divisors` is as for make_rope().
Rope backend_rope(const Config& config, std::span<const float> divisors = {});

}  // namespace qwenrt
