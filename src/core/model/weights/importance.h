// Which of a product's inputs are large, estimated from the weights alone. An error in a weight does harm in proportion
// to its input.
#pragma once

#include <optional>

#include "core/tensor/encoder.h"

namespace qwenrt {

// At least one is set.
struct ImportanceSources {
    // The RMSNorm's weights, which scale the inputs.
    std::optional<MatrixSource> norm = {};
    // A matrix whose outputs carry content, as the values' and the up projection's do. Training shrinks its columns
    // where the input is large whatever the token.
    std::optional<MatrixSource> reader = {};
    // The head, whose rows grow towards its inputs, so that its columns are strong where those are large.
    std::optional<MatrixSource> head = {};
};

// Nothing is read until the result is needed.
Importance estimate_importance(const ImportanceSources& sources);

}  // namespace qwenrt
