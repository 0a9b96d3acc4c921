// What comes before and after a product.
#pragma once

#include "cpu/kernels/prefetch.h"
#include "cpu/kernels/vector.h"

namespace qwenrt::cpu {
namespace {

inline float sum_of_squares(const float* values, int count) {
    F32 even{};
    F32 odd{};
    for (int i = 0; i < count; i += 2 * lanes) {
        even = multiply_add(load<F32>(values + i), load<F32>(values + i), even);
        odd = multiply_add(load<F32>(values + i + lanes), load<F32>(values + i + lanes), odd);
    }
    return lane_sum(even + odd);
}

inline void finish_strip(Epilogue epilogue, const float* sums, const float* bias, int tokens, int count, float* out,
                         std::size_t out_stride) {
    const std::size_t second_part = static_cast<std::size_t>(tokens) * strip_rows;
    for (int token = 0; token < tokens; ++token, sums += strip_rows, out += out_stride) {
        // The hardware does not follow so long a stride.
        if (token + 16 < tokens) prefetch<sizeof(float) * strip_rows>(out + 16 * out_stride);
        for (int row = 0; row < count; row += lanes) {
            auto values = load<F32>(sums + row);
            if (bias != nullptr) values += load<F32>(bias + row);
            if (epilogue == Epilogue::swiglu) values = silu(values) * load<F32>(sums + second_part + row);
            if (row + lanes <= count) {
                store(epilogue == Epilogue::add ? values + load<F32>(out + row) : values, out + row);
                continue;
            }
            for (int i = row; i < count; ++i) out[i] = values[i - row] + (epilogue == Epilogue::add ? out[i] : 0);
        }
    }
}

}  // namespace
}  // namespace qwenrt::cpu
