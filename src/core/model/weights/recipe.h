// Which matrix gets which type, for loading and for writing a file alike.
#pragma once

#include "core/model/blocks.h"

namespace qwenrt {

// Replaces each float matrix but the routers by one that is quantized as it is read. The types are those of llama.cpp's
// file of the same name.
void apply_recipe(Quantize name, const Config& config, std::vector<BlockSpec>& blocks);

// GGUF's general.file_type.
int gguf_file_type(Quantize recipe);

}  // namespace qwenrt
