// Reads the few weights that the host needs to embed and to rerank.
#pragma once

#include "core/model/readout.h"
#include "core/model/weights/weights.h"
#include "qwenrt/tokenizer.h"

namespace qwenrt {

Readout load_readout(const Config& config, const Weights& weights, const Tokenizer& tokenizer);

}  // namespace qwenrt
