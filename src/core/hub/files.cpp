#include "core/hub/files.h"

#include <fcntl.h>
#include <ftw.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "core/base/platform/file.h"
#include "qwenrt/error.h"

namespace qwenrt::hub {

std::string contents_or_nothing(const std::filesystem::path& path) {
    try {
        return File(path).read_whole();
    } catch (const Error&) {
        return {};
    }
}

std::string first_line(const std::filesystem::path& path) {
    const std::string text = contents_or_nothing(path);
    return text.substr(0, text.find_first_of("\r\n"));
}

void remove_tree(const std::filesystem::path& folder) noexcept {
    constexpr int open_folders = 8;
    const auto remove = [](const char* path, const struct stat*, int, FTW*) { return std::remove(path); };
    ::nftw(folder.c_str(), remove, open_folders, FTW_DEPTH | FTW_PHYS);
}

AppendFile::AppendFile(std::filesystem::path path) : path_(std::move(path)) {
    std::filesystem::create_directories(path_.parent_path());
    descriptor_ = ::open(path_.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOFOLLOW, 0666);
    check(descriptor_ >= 0, "cannot open");
}

AppendFile::~AppendFile() { ::close(descriptor_); }

std::uint64_t AppendFile::size() const {
    const off_t end = ::lseek(descriptor_, 0, SEEK_END);
    check(end >= 0, "cannot measure");
    return end;
}

std::string_view AppendFile::read(std::uint64_t offset, std::span<char> buffer) const {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::pread(descriptor_, buffer.data(), buffer.size(), static_cast<off_t>(offset)));
    check(count >= 0, "cannot read");
    return {buffer.data(), static_cast<std::size_t>(count)};
}

void AppendFile::append(std::string_view bytes) {
    while (!bytes.empty()) {
        const ssize_t count = TEMP_FAILURE_RETRY(::write(descriptor_, bytes.data(), bytes.size()));
        check(count >= 0, "cannot write");
        bytes.remove_prefix(count);
    }
}

void AppendFile::clear() { check(::ftruncate(descriptor_, 0) == 0, "cannot empty"); }

void AppendFile::publish(const std::filesystem::path& destination) {
    check(::fsync(descriptor_) == 0, "cannot write");
    std::filesystem::create_directories(destination.parent_path());
    std::filesystem::rename(path_, destination);
}

bool AppendFile::try_lock() {
    // Some cluster file systems have no locks. There, checksums alone guard the cache.
    if (::flock(descriptor_, LOCK_EX | LOCK_NB) != 0) return errno != EWOULDBLOCK;
    // A holder may delete the file as it lets go, and a lock on a deleted file keeps nobody out.
    struct stat status = {};
    return ::fstat(descriptor_, &status) == 0 && status.st_nlink > 0;
}

void AppendFile::check(bool succeeded, std::string_view action) const {
    if (succeeded) return;
    const std::error_code error(errno, std::generic_category());
    throw std::filesystem::filesystem_error(std::string(action), path_, error);
}

}  // namespace qwenrt::hub
