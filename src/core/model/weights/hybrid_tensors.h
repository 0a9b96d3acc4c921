// However files store a hybrid's tensors, the blocks get them as today's GGUF files have them.
#pragma once

#include "core/model/config/config.h"
#include "core/model/weights/tensor_table.h"

namespace qwenrt {

// The delta_qkv or the delta_z in Qwen3-Next's delta_qkvz.
MatrixSource part_of_qkvz(Role role, const MatrixSource& qkvz, const DeltaNetShape& shape);

// Moves the value heads from a file's order, tiled or not, to the model's.
MatrixSource with_model_heads(Role role, const MatrixSource& source, const DeltaNetShape& shape, bool is_tiled);

// Of a folder's tensor: adds 1 to a norm, makes A_log a rate, and moves the value heads if the key heads are to be
// tiled.
MatrixSource in_gguf_form(Role role, const MatrixSource& source, const DeltaNetShape& shape);

// Whether a tensor of a hybrid belongs to its vision model or to MTP, and so has no part in the logits.
bool is_beside_the_model(const std::string& name, const Config& config);

}  // namespace qwenrt
