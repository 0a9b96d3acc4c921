// Products whose columns are stored in another order than their inputs come in.
#pragma once

#include <vector>

#include "core/backend/backend.h"
#include "core/base/fail.h"

namespace qwenrt {

// The parts of a product share their rounded inputs, and so must share their order.
inline const std::vector<int>& shared_column_order(const LinearSource& source) {
    const MatrixSource& first = source.parts.front();
    for (const MatrixSource& part : source.parts) {
        if (part.column_order == first.column_order) continue;
        fail(ErrorCode::unsupported,
             "tensors {} and {} take the same inputs in different orders; use a copy of the model that was quantized "
             "without desc_act, or a GGUF file",
             first.name, part.name);
    }
    return first.column_order;
}

// The norm's weights, in the order of the stored columns.
inline std::vector<float> ordered_norm(const LinearSource& source) {
    const std::vector<int>& order = shared_column_order(source);
    if (order.empty() || source.norm.empty()) return source.norm;
    std::vector<float> norm;
    norm.reserve(order.size());
    for (const int input : order) norm.push_back(source.norm[input]);
    return norm;
}

}  // namespace qwenrt
