// Which of a product's inputs are large, guessed from the weights alone. An error in a weight does harm in proportion
// to its input.
#pragma once

#include <optional>

#include "core/quantize/encoder.h"

namespace qwenrt {

// From either or both of two clues. `norm` is the RMSNorm's weights, which scale the inputs. `reader` is a matrix whose
// outputs carry content, as the values' and the up projection's do: training shrinks its columns where the input is
// large whatever the token. Nothing is read until the first call.
Importance guess_importance(const std::optional<MatrixSource>& norm, const std::optional<MatrixSource>& reader);

}  // namespace qwenrt
