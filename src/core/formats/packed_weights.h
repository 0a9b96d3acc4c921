// GPTQ and AWQ matrices, which checkpoints store as integers packed into 32-bit words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/formats/checkpoint.h"

namespace qwenrt {

enum class Packing { gptq, gptq_v2, awq };

// Empty for a folder of plain or FP8 weights. Throws unsupported for any other kind of quantization.
std::optional<Packing> read_packing(const Checkpoint& checkpoint);

struct PackedMatrix {
    MatrixSource source;  // exactly the checkpoint's weights, in a type with zero points
    std::vector<const StoredTensor*> tensors;
};

// From STEM.qweight, .qzeros, .scales and perhaps .g_idx. Bits and groups follow from the shapes, since they can differ
// from matrix to matrix.
PackedMatrix find_packed_matrix(const Checkpoint& checkpoint, Packing packing, const std::string& stem, int rows,
                                int columns);

// The same weights as float32, with no column order.
MatrixSource as_float32(const MatrixSource& source);

}  // namespace qwenrt
