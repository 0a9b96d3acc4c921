#pragma once

#include "core/model/weights/weights.h"

namespace qwenrt {

// The model's tensors as a GGUF file holds them: under its names, in its order of rows, and with vectors in float32.
// Read them in whole heads of rows.
std::vector<MatrixSource> gguf_tensors(const Config& config, const Weights& weights);
// A reranker's rows for "yes" and "no", in float32.
MatrixSource gguf_classifier(const Checkpoint& checkpoint, const Config& config, const Weights& weights);

}  // namespace qwenrt
