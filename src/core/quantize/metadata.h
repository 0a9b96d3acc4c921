// What a GGUF file says about its model.
#pragma once

#include "core/model/weights/weights.h"
#include "core/quantize/gguf_header.h"

namespace qwenrt {

// A GGUF file's keys are copied, and a folder's settings translated. Throws unsupported for a setting that changes the
// arithmetic and has no place in GGUF.
void add_metadata(GgufHeader& header, const Checkpoint& checkpoint, const Config& config, const Weights& weights,
                  Quantize type, const LogCallback& on_log);

// A folder's tokenizer, end tokens and templates. Warns of what GGUF cannot say.
void add_vocabulary(GgufHeader& header, const std::filesystem::path& folder, int rows, const LogCallback& on_log);

}  // namespace qwenrt
