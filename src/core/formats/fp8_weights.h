// FP8 matrices, which folders store as E4M3 codes, with a second tensor that has a scale for each block of them.
#pragma once

#include <optional>

#include "core/formats/checkpoint.h"

namespace qwenrt {

struct Fp8Blocks {
    int rows;
    int columns;
};

// Empty unless the settings speak of FP8. Throws unsupported for FP8 without blocks, or with too narrow ones.
std::optional<Fp8Blocks> read_fp8_blocks(const Settings& settings);

inline bool is_fp8(const StoredTensor& tensor) { return tensor.type_name == "F8_E4M3"; }

// `codes` is a matrix or a stack of experts, whose shape has been checked. Reading rows with a NaN throws bad_file.
MatrixSource fp8_source(const StoredTensor& codes, const StoredTensor& scales, Fp8Blocks blocks);

}  // namespace qwenrt
