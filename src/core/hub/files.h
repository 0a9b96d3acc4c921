// The hub library's calls to the operating system.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace qwenrt::hub {

// Empty for a file that is missing, unreadable or over 64 MiB. A stream would take a lack of memory for the file's end.
std::string contents_or_nothing(const std::filesystem::path& path);
std::string first_line(const std::filesystem::path& path);

// As far as it can, following no link. Unlike remove_all, it survives a failed allocation.
void remove_tree(const std::filesystem::path& folder) noexcept;

// A file that is created if need be, with its folders, and written at its end. Throws filesystem_error.
class AppendFile {
public:
    explicit AppendFile(std::filesystem::path path);
    AppendFile(const AppendFile&) = delete;
    AppendFile& operator=(const AppendFile&) = delete;
    ~AppendFile();

    [[nodiscard]] std::uint64_t size() const;
    // Returns the part of `buffer` that was filled: empty at the end of the file.
    [[nodiscard]] std::string_view read(std::uint64_t offset, std::span<char> buffer) const;
    void append(std::string_view bytes);
    void clear();
    // Flushes to the disk and then renames, so that `destination` is never seen in part, even after a power cut.
    void publish(const std::filesystem::path& destination);

    // Takes the lock that Python's filelock takes, unless another has it. It lasts as long as this object.
    [[nodiscard]] bool try_lock();

private:
    void check(bool succeeded, std::string_view action) const;

    std::filesystem::path path_;
    int descriptor_ = -1;
};

}  // namespace qwenrt::hub
