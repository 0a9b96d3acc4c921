// Which files an output must not replace.
#pragma once

#include "core/formats/checkpoint.h"
#include "qwenrt/output.h"

namespace qwenrt {

std::vector<std::filesystem::path> checkpoint_files(const Checkpoint& checkpoint);

// Throws invalid_argument unless `output` is free, or is a file that `options` give up.
void check_output(const std::filesystem::path& output, const OutputOptions& options);

}  // namespace qwenrt
