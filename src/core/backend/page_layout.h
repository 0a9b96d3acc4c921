// How the KV cache stores a head, on every backend.
//
// F16 rounds each number. Q8_0 has int8 codes and a float32 scale for each token: scale = max |x| / 127, and
// code = x / scale to the nearest. One large channel would leave the others few codes, so for Q8_0 keys, after RoPE:
//   1. The page's centre is subtracted from the key, and kept in the page. It is AttentionSource::key_centre, turned by
//      RoPE to the page's first position, so it depends on no token.
//   2. Keys, centres and queries are mixed by a Hadamard transform, which keeps their dot products. It takes (a, b) to
//      (a + b, a - b) / sqrt(2) at each distance of 1, 2, 4, ... below mixing_run(), and at head_size / 2.
#pragma once

#include "core/backend/batch.h"
#include "core/tensor/tensor.h"

namespace qwenrt {

// The greatest power of two that divides half a head.
constexpr int mixing_run(int head_size) { return head_size / 2 & -(head_size / 2); }

// One KV head's share of one page, as offsets in bytes. Its keys come first. The order within keys and within values is
// the backend's own.
struct PageLayout {
    constexpr PageLayout(int head_size, TensorType key_type, TensorType value_type)
        : int8_keys(key_type == TensorType::q8_0),
          int8_values(value_type == TensorType::q8_0),
          key_scales(page_tokens * head_size * (int8_keys ? 1 : 2)),
          key_centre(key_scales + (int8_keys ? 4 * page_tokens : 0)),
          values(key_centre + (int8_keys ? 4 * head_size : 0)),
          value_scales(values + page_tokens * head_size * (int8_values ? 1 : 2)),
          bytes(value_scales + (int8_values ? 4 * page_tokens : 0)) {}

    bool int8_keys;
    bool int8_values;
    int key_scales;  // float32 [page_tokens]
    int key_centre;  // float32 [head_size], written with the first slot
    int values;
    int value_scales;  // float32 [page_tokens]
    int bytes;
};

}  // namespace qwenrt
