// Writing a file that appears whole or not at all.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

namespace qwenrt {

// Until commit(), the file has no name, so not even SIGKILL leaves anything behind. Only on a file system that cannot
// do that, such as NFS or exFAT, does it have a hidden one.
class NewFile {
public:
    // Claims the space at once. The bytes start as zeros.
    NewFile(std::filesystem::path path, std::uint64_t size, bool overwrite);
    NewFile(const NewFile&) = delete;
    NewFile& operator=(const NewFile&) = delete;
    ~NewFile() { discard(); }

    // Thread-safe.
    void write(std::uint64_t offset, std::span<const std::byte> bytes) const;
    // Returns once the bytes are on the disk.
    void flush() const;
    // With `overwrite`, takes the place of any file at the path, and its permissions. flush() first.
    void commit();

private:
    void check(bool succeeded) const;
    void discard();

    std::filesystem::path path_;
    std::filesystem::path hidden_;
    std::uint64_t size_;
    bool overwrite_;
    int descriptor_ = -1;
    bool is_named_ = false;  // as `hidden_`
};

[[noreturn]] void fail_as_taken(const std::filesystem::path& path);

}  // namespace qwenrt
