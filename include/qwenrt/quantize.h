// Writing a quantized GGUF file.
#pragma once

#include <filesystem>
#include <stop_token>

#include "qwenrt/common.h"
#include "qwenrt/error.h"
#include "qwenrt/model.h"

namespace qwenrt {

struct QuantizeOptions {
    /// 0 is default_threads(). The file is the same for any number.
    int threads = 0;
    /// Counts the bytes of the tensors that are written.
    ProgressCallback on_progress = {};
    LogCallback on_log = {};
    /// Makes quantize() throw cancelled.
    std::stop_token stop = {};
    /// Whether a file at the output's path may be replaced. If not, quantize() throws invalid_argument.
    bool overwrite = false;
    /// Merged into the weights before they are quantized.
    std::vector<LoraAdapter> lora = {};
};

/// Converts a model of 16- or 32-bit floats, given as to Model::load, into one GGUF file with the weights that
/// ModelOptions::quantize would load. `output` appears only once it is complete, and never in place of one of the
/// model's own files. Thread-safe.
QWENRT_API void quantize(const std::filesystem::path& input, const std::filesystem::path& output, Quantize type,
                         const QuantizeOptions& options = {});

}  // namespace qwenrt
