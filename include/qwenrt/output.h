// Writing a file without losing another.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "qwenrt/common.h"
#include "qwenrt/error.h"

namespace qwenrt {

/// The files that make up a model, given as to Model::load, in order of name. Thread-safe.
QWENRT_API std::vector<std::filesystem::path> model_files(const std::filesystem::path& model);

struct OutputOptions {
    /// Never replaced, whatever name or link the output reaches them by.
    std::vector<std::filesystem::path> inputs = {};
    /// Whether any other file at the path may be replaced.
    bool overwrite = false;
};

/// A file that appears whole or not at all. Use it from one thread at a time.
class QWENRT_API OutputFile {
public:
    /// Claims `size` bytes of the disk. Throws invalid_argument for a path that `options` protect.
    OutputFile(const std::filesystem::path& path, std::uint64_t size, const OutputOptions& options = {});
    OutputFile(OutputFile&&) noexcept;
    OutputFile& operator=(OutputFile&&) noexcept;
    /// Without commit(), the folder stays as it was.
    ~OutputFile();

    void append(std::span<const std::byte> bytes);
    /// Gives the file its name, once it is on the disk. Throws invalid_argument unless `size` bytes were appended.
    void commit();

private:
    struct Impl;
    std::unique_ptr<Impl> impl_;
};

}  // namespace qwenrt
