#include "common/npy.h"

#include <bit>
#include <cerrno>
#include <system_error>

#include "common/console.h"

namespace qwenrt::tools {
namespace {

static_assert(std::endian::native == std::endian::little);

// Version 1.0: ten bytes, then a padded dictionary, so that the data starts on a multiple of 64.
std::string npy_header(std::size_t rows, std::size_t columns) {
    constexpr char dictionary_bytes = 128 - 10;
    const std::string dictionary =
        fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}, {}), }}", rows, columns);
    return std::string("\x93NUMPY") + '\1' + '\0' + dictionary_bytes + '\0' +
           fmt::format("{:<{}}\n", dictionary, dictionary_bytes - 1);
}

}  // namespace

NpyWriter::NpyWriter(std::string path, std::size_t rows, std::size_t columns, const OutputOptions& options)
    : path_(std::move(path)) {
    const std::string header = npy_header(rows, columns);
    std::filesystem::path target = path_;
    if (std::filesystem::is_other(target)) {
        pipe_.open(target, std::ios::binary);
    } else {
        // A link may lead to a larger disk.
        if (std::filesystem::is_symlink(target)) target = std::filesystem::weakly_canonical(target);
        file_.emplace(target, header.size() + rows * columns * sizeof(float), options);
    }
    write(std::as_bytes(std::span(header)));
}

void NpyWriter::write(std::span<const std::byte> bytes) {
    if (file_) {
        file_->append(bytes);
    } else if (!pipe_.write(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes)).flush()) {
        fail("cannot write {}: {}", path_, std::generic_category().message(errno));
    }
}

void NpyWriter::close() {
    if (file_) file_->commit();
}

}  // namespace qwenrt::tools
