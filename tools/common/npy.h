#pragma once

#include <cstddef>
#include <fstream>
#include <optional>
#include <span>
#include <string>

#include "qwenrt/output.h"

namespace qwenrt::tools {

// Streams a float32 matrix into a NumPy file, which appears only at close().
class NpyWriter {
public:
    NpyWriter(std::string path, std::size_t rows, std::size_t columns, const OutputOptions& options);

    void write_row(std::span<const float> row) { write(std::as_bytes(row)); }
    void close();

private:
    void write(std::span<const std::byte> bytes);

    std::string path_;
    std::optional<OutputFile> file_;
    std::ofstream pipe_;  // or a device: neither can be replaced, and neither holds anything to lose
};

}  // namespace qwenrt::tools
