// A checkpoint's tensors, checked against the config and given their places in the blocks. Nothing is read yet.
#pragma once

#include <optional>
#include <vector>

#include "core/formats/checkpoint.h"
#include "core/model/blocks.h"
#include "core/model/config/config.h"
#include "qwenrt/model.h"

namespace qwenrt {

struct Weights {
    std::vector<BlockSpec> blocks;
    std::optional<MatrixSource> rope_divisors;
    // A reranker reads two rows: its classifier's, or else the head's before any quantizing.
    std::optional<MatrixSource> classifier;
    MatrixSource stored_head;
};

// Throws for a tensor that is missing, misshapen, of a type that qwenrt lacks, or left over.
Weights find_weights(const Checkpoint& checkpoint, const Config& config, Quantize quantize);
// The same, but an MTP block with such a tensor is given up, in `config` too.
Weights find_usable_weights(const Checkpoint& checkpoint, Config& config, Quantize quantize,
                            const LogCallback& on_log = {});

// Of a matrix, row after row.
std::vector<float> read_vector(const MatrixSource& vector);

}  // namespace qwenrt
