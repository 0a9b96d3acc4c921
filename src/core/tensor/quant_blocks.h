// Quantized blocks, taken apart into the one form that TypeTraits describes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/tensor/tensor.h"

namespace qwenrt {

// Only the type's first `block` codes and `groups()` group entries are set.
struct QuantBlock {
    std::array<std::uint8_t, 256> codes;  // unsigned, in the weights' order
    std::array<std::int8_t, 16> group_scales;
    std::array<std::int16_t, 16> group_minimums;
    std::uint16_t scale;    // float16
    std::uint16_t minimum;  // float16; always added, so a K type's stored one is negated
    float unit = 1;         // multiplies the scale: a grid's unit, or the whole scale if that is no float16
};

// What a code stands for, before the type's offset. FP8's NaN counts as 480: no file that has one is loaded.
float code_value(const TypeTraits& type, std::uint8_t code);

void unpack_block(TensorType type, const std::byte* stored, QuantBlock& block);

// As float16, which holds it exactly.
std::uint16_t negated_zero_point(const TypeTraits& type, const QuantBlock& block);

// Makes a valid block of any bytes, for checks. If they are random, its weights get about this deviation. A minimum
// or zero point takes `centring`, from 0 to 2, times half the codes' range off them.
void scale_block(TensorType type, float deviation, float centring, std::byte* stored);

// Any type to float32. `values` is whole blocks.
void decode_values(TensorType type, const std::byte* stored, std::span<float> values);

}  // namespace qwenrt
