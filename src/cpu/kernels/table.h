// Gathers one tier's kernels.
#pragma once

#include "cpu/kernels/attention.h"
#include "cpu/kernels/delta_net.h"
#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/float_product.h"
#include "cpu/kernels/int8_inputs.h"
#include "cpu/kernels/int8_product.h"
#include "cpu/kernels/peak.h"

namespace qwenrt::cpu {
namespace {

template <class Format>
constexpr ProductKernels float_kernels{prepare_floats, multiply_floats<Format>, read_float_row<Format>,
                                       peak_floats<Format>, slab_columns * sizeof(float)};

template <TensorType Type>
constexpr ProductKernels product_kernels{prepare_int8<input_form(traits(Type))>,
                                         multiply_quantized<Type>,
                                         read_quantized_row<Type>,
                                         peak_int8<dot_bits(traits(Type))>,
                                         slab_chunks * sizeof(Int8Chunk),
                                         largest_input_code(pair_room(traits(Type)))};
template <>
constexpr ProductKernels product_kernels<TensorType::f32> = float_kernels<F32Columns>;
template <>
constexpr ProductKernels product_kernels<TensorType::f16> = float_kernels<F16Columns>;
template <>
constexpr ProductKernels product_kernels<TensorType::bf16> = float_kernels<Bf16Columns>;
template <>
constexpr ProductKernels product_kernels<TensorType::fp8>{prepare_floats, multiply_fp8, read_fp8_row,
                                                          peak_floats<F32Columns>, slab_columns * sizeof(float)};

template <std::size_t... Type>
constexpr auto all_product_kernels(std::index_sequence<Type...> /*types*/) {
    return std::array{product_kernels<static_cast<TensorType>(Type)>...};
}

constexpr Kernels kernel_table{
    .products = all_product_kernels(std::make_index_sequence<tensor_types.size()>()),
    .sum_of_squares = sum_of_squares,
    .finish_strip = finish_strip,
    .attention = attention_kernels,
    .delta_net = delta_net_kernels,
    .read_streams = read_streams,
};

}  // namespace
}  // namespace qwenrt::cpu
