#include "core/base/platform/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "core/base/fail.h"

namespace qwenrt {
namespace {

[[noreturn]] void fail_with_errno(std::string_view action, std::string_view name) {
    const int number = errno;
    fail(number == ENOENT || number == ENOTDIR ? ErrorCode::not_found : ErrorCode::io, "cannot {} {}: {}", action, name,
         std::generic_category().message(number));
}

std::pair<std::int64_t, std::int64_t> modified(const struct stat& status) {
    return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
File::File(const std::filesystem::path& path)
    : name_(path.string()), descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor_ < 0) fail_with_errno("open", name_);
    struct stat status {};
    if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
        ::close(descriptor_);
        fail(ErrorCode::io, "cannot read {}: it is not a regular file", name_);
    }
    size_ = static_cast<std::uint64_t>(status.st_size);
    modified_ = modified(status);
}

File::~File() { ::close(descriptor_); }

void File::read(std::uint64_t offset, std::span<std::byte> out) const {
    while (!out.empty()) {
        const ssize_t count = ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
        if (count < 0 && errno == EINTR) continue;
        if (count < 0) fail_with_errno("read", name_);
        if (count == 0) {
            fail(ErrorCode::io, "{} shrank while it was being read: it had {} bytes, and byte {} is now gone", name_,
                 size_, offset);
        }
        offset += static_cast<std::uint64_t>(count);
        out = out.subspan(static_cast<std::size_t>(count));
    }
    if (struct stat status{}; ::fstat(descriptor_, &status) == 0 && modified(status) != modified_) {
        fail(ErrorCode::io, "{} changed while it was being read; try again once it is complete", name_);
    }
}

std::string File::read_up_to(std::uint64_t offset, std::uint64_t count) const {
    std::string bytes(std::min(count, size_ - std::min(offset, size_)), '\0');
    read(offset, std::as_writable_bytes(std::span(bytes)));
    return bytes;
}

std::string File::read_whole() const {
    constexpr std::uint64_t most_mib = 64;
    if (size_ > most_mib << 20) {
        fail(ErrorCode::bad_file, "{} has {} bytes, and the limit for such a file is {} MiB", name_, size_, most_mib);
    }
    return read_up_to(0, size_);
}

}  // namespace qwenrt
