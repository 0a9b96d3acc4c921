// Reading files at any offset.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>

namespace qwenrt {

// A regular file, read and never mapped: one that shrinks later gives an error, not SIGBUS. Thread-safe.
class File {
public:
    explicit File(const std::filesystem::path& path);
    File(const File&) = delete;
    File& operator=(const File&) = delete;
    ~File();

    // The path as it was given, for messages.
    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] std::uint64_t size() const { return size_; }

    // Fills all of `out`. Throws if the file has been written to since it was opened, so that two versions never mix.
    void read(std::uint64_t offset, std::span<std::byte> out) const;
    // Shorter than `count` where the file ends first.
    [[nodiscard]] std::string read_up_to(std::uint64_t offset, std::uint64_t count) const;
    // Throws bad_file for a file over 64 MiB.
    [[nodiscard]] std::string read_whole() const;

private:
    std::string name_;
    int descriptor_;
    std::uint64_t size_ = 0;
    std::pair<std::int64_t, std::int64_t> modified_;  // seconds and nanoseconds
};

}  // namespace qwenrt
