#pragma once

#include "cuda/cuda_backend.h"
#include "cuda/hardware.h"
#include "reference/operator_suite.h"

namespace qwenrt::test {

// The backend on GPU 0, as the operator suite wants it described.
inline reference::DeviceUnderTest cuda_device(std::string name, reference::Budget budget, cuda::Options options = {}) {
    using reference::Rounding;
    const bool tensor_cores = options.tensor_cores && cuda::open_gpu(0).tier != cuda::Tier::dp4a;
    return {
        .name = std::move(name),
        .make_backend = [=](const DeviceShape& shape,
                            const Rope& rope) { return cuda::make_backend(shape, rope, 0, 2, options); },
        .activation_rounding =
            [](TensorType type, RowKind kind) {
                if (traits(type).quantized()) return Rounding::int8;
                if (kind == RowKind::decode || type == TensorType::f32) return Rounding::none;
                return type == TensorType::f16 ? Rounding::undivided_f16 : Rounding::undivided_bf16;
            },
        .attention_rounding =
            [=](RowKind kind, int head_size) {
                const bool f16 = tensor_cores && kind == RowKind::prompt && (head_size == 64 || head_size == 128);
                return reference::AttentionRounding{.f16_queries = f16, .f16_probabilities = f16, .f16_codes = true};
            },
        .identical_prompt_rows = false,
        .thread_counts = {1},
        .budget = budget,
    };
}

}  // namespace qwenrt::test
