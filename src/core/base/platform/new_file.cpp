#include "core/base/platform/new_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "core/base/fail.h"

namespace qwenrt {

NewFile::NewFile(std::filesystem::path path, std::uint64_t size, bool overwrite)
    : path_(std::move(path)), size_(size), overwrite_(overwrite) {
    const std::filesystem::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
    hidden_ = folder / fmt::format(".qwenrt-{:08x}.incomplete", std::random_device()());
    descriptor_ = ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno == EOPNOTSUPP) {
        descriptor_ = ::open(hidden_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
        is_named_ = descriptor_ >= 0;
    }
    try {
        check(descriptor_ >= 0);
        check(::fallocate(descriptor_, 0, 0, static_cast<off_t>(size)) == 0 || errno == EOPNOTSUPP || errno == EINTR);
        check(::ftruncate(descriptor_, static_cast<off_t>(size)) == 0);
    } catch (...) {
        discard();
        throw;
    }
}

void NewFile::write(std::uint64_t offset, std::span<const std::byte> bytes) const {
    while (!bytes.empty()) {
        const ssize_t count = ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
        if (count < 0 && errno == EINTR) continue;
        check(count >= 0);
        // The disk starts now and works beside the caller, which leaves flush() little to wait for.
        ::sync_file_range(descriptor_, static_cast<off_t>(offset), count, SYNC_FILE_RANGE_WRITE);
        offset += static_cast<std::uint64_t>(count);
        bytes = bytes.subspan(static_cast<std::size_t>(count));
    }
}

void NewFile::flush() const { check(::fsync(descriptor_) == 0); }

void NewFile::commit() {
    // FAT has no permissions to set.
    if (struct stat old{}; ::stat(path_.c_str(), &old) == 0) ::fchmod(descriptor_, old.st_mode & 0777);
    if (!is_named_) {
        const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
        const auto link = [&](const std::filesystem::path& name) {
            return ::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
        };
        if (link(path_)) return;
        // A link cannot replace a file.
        check(errno == EEXIST && link(hidden_));
        is_named_ = true;
    }
    // The name may have been taken while the file was written.
    if (overwrite_ || ::renameat2(AT_FDCWD, hidden_.c_str(), AT_FDCWD, path_.c_str(), RENAME_NOREPLACE) != 0) {
        // NFS lacks that flag.
        if (struct stat other{}; !overwrite_ && ::lstat(path_.c_str(), &other) == 0) fail_as_taken(path_);
        check(::rename(hidden_.c_str(), path_.c_str()) == 0);
    }
    is_named_ = false;
}

void NewFile::check(bool succeeded) const {
    if (succeeded) return;
    const int number = errno;
    const bool lacks_room = number == ENOSPC || number == EDQUOT || number == EFBIG;
    fail(number == ENOENT || number == ENOTDIR ? ErrorCode::not_found : ErrorCode::io, "cannot write {}: {}{}",
         path_.string(), std::generic_category().message(number),
         lacks_room ? fmt::format("; make room for its {} bytes, or choose another disk", size_) : "");
}

void NewFile::discard() {
    if (descriptor_ >= 0) ::close(descriptor_);
    if (is_named_) ::unlink(hidden_.c_str());
}

void fail_as_taken(const std::filesystem::path& path) {
    fail(ErrorCode::invalid_argument, "{} exists already; give another name, or --overwrite to replace it",
         path.string());
}

}  // namespace qwenrt
