#pragma once

#include <algorithm>

#include "core/devices/backends.h"
#include "cuda/scratch.h"
#include "cuda/testbed.h"
#include "cuda/tiled_matrix.h"
#include "reference/operator_suite.h"

namespace qwenrt::test {

// As cuda_backend.h describes it.
inline reference::Arithmetic cuda_arithmetic(const cuda::Hardware& gpu, bool cublas, reference::ProductRows rows,
                                             TensorType type) {
    using enum reference::Rounding;
    using reference::WeightRounding;
    const auto count = [&](TensorType wanted) { return std::ranges::count(rows.parts, wanted, &MatrixShape::type); };
    const bool quantized = traits(type).quantized();
    if (cuda::has_float_tail(gpu.tier, rows.parts, rows.epilogue))
        rows.parts = quantized ? rows.parts.first(2) : rows.parts.last(1);
    const bool is_long = rows.kind == RowKind::prompt && rows.prompt_rows > cuda::most_batch_rows(gpu);
    const bool is_prompt = rows.is_routed ? is_long : rows.kind == RowKind::prompt;
    cublas = cublas && !rows.is_routed;
    const bool f16_by_cublas = cublas && gpu.tier != cuda::Tier::dp4a;
    if (gpu.tier != cuda::Tier::bf16 || !std::ranges::all_of(rows.parts, cuda::has_tiles, &MatrixShape::type)) {
        if (traits(type).has_integers()) return {int8};
        if (!is_prompt || type == TensorType::f32) return {none};
        if (type == TensorType::f16) return {undivided_f16, WeightRounding::none, f16_by_cublas};
        return {undivided_bf16, WeightRounding::none, type == TensorType::bf16 && cublas && gpu.architecture >= 80};
    }

    const WeightRounding weights = quantized ? WeightRounding::weights : WeightRounding::none;
    const reference::Arithmetic by_tiles{undivided_bf16, weights, true};
    const reference::Arithmetic by_cublas{bf16, weights, true, rows.epilogue == Epilogue::swiglu};
    if (!is_long) return by_tiles;
    if (rows.is_routed) return {bf16, weights, true};
    if (count(TensorType::f16) + count(TensorType::bf16) == 0) {
        if (!gpu.expands_prompts && count(TensorType::fp8) > 0) return by_tiles;
        if (!gpu.expands_prompts)
            return {int8, type == TensorType::q2_k ? WeightRounding::block_scales : WeightRounding::group_scales};
        return cublas && !rows.is_head ? by_cublas : by_tiles;
    }
    if (!cublas || count(type) != std::ssize(rows.parts)) return by_tiles;
    return type == TensorType::bf16 ? by_cublas : reference::Arithmetic{undivided_f16, WeightRounding::none, true};
}

// The backend on GPU 0, as the operator suite wants it described.
inline reference::DeviceUnderTest cuda_device(const TestGpu& tested, reference::Budget budget,
                                              cuda::Options options = {}) {
    cuda::Hardware gpu = cuda::open_gpu(0, tested.tier);
    if (tested.as_geforce) gpu.expands_prompts = false;
    return {
        .name = tested.name + " on its tier " + std::string(tier_name(gpu.tier)),
        .make_backend = [=](const DeviceShape& shape,
                            const Rope& rope) { return cuda::make_backend(shape, rope, gpu, 2, options); },
        .arithmetic = [=](const reference::ProductRows& rows,
                          TensorType type) { return cuda_arithmetic(gpu, options.cublas, rows, type); },
        .embedding_rounding =
            [=](TensorType type) {
                return gpu.tier == cuda::Tier::bf16 && cuda::has_tiles(type) ? reference::WeightRounding::weights
                                                                             : reference::WeightRounding::none;
            },
        .attention_rounding =
            [=](RowKind kind, int head_size) {
                const bool f16 = (kind == RowKind::prompt ? cuda::attends_on_tensor_cores
                                                          : cuda::fuses_decode_attention)(gpu.tier, head_size);
                return reference::AttentionRounding{.f16_queries = f16, .f16_probabilities = f16, .f16_codes = true};
            },
        .identical_prompt_rows = false,
        .thread_counts = {1},
        .budget = budget,
    };
}

}  // namespace qwenrt::test
