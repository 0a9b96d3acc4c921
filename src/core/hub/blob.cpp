#include "core/hub/blob.h"

#include <openssl/evp.h>

#include <array>
#include <vector>

namespace qwenrt::hub {
namespace {

namespace fs = std::filesystem;

// The same kind of checksum as the hub gave for `file`, from what is on the disk.
std::string checksum_of(const AppendFile& contents, const RemoteFile& file, const Caller& caller) {
    const auto check = [&](int result) {
        if (result != 1) fail(ErrorCode::io, "OpenSSL cannot compute the checksum of {}", file.name);
    };
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    if (!hash) throw std::bad_alloc();
    const auto add = [&](std::string_view bytes) { check(EVP_DigestUpdate(hash.get(), bytes.data(), bytes.size())); };
    const bool is_git_blob = is_sha1(file.checksum);
    check(EVP_DigestInit(hash.get(), is_git_blob ? EVP_sha1() : EVP_sha256()));
    if (is_git_blob) add(fmt::format("blob {}", file.size) + '\0');

    std::vector<char> buffer(1 << 20);
    for (std::uint64_t offset = 0;;) {
        caller.check_stop();
        const std::string_view piece = contents.read(offset, buffer);
        if (piece.empty()) break;
        add(piece);
        offset += piece.size();
    }
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned length = 0;
    check(EVP_DigestFinal(hash.get(), digest.data(), &length));
    std::string hex;
    for (unsigned i = 0; i < length; ++i) hex += fmt::format("{:02x}", digest[i]);
    return hex;
}

bool is_whole(const fs::path& blob, const RemoteFile& file) {
    return fs::is_regular_file(blob) && fs::file_size(blob) == file.size;
}

void check_room(const fs::path& folder, const RemoteFile& file, std::uint64_t needed_bytes) {
    const fs::space_info space = fs::space(folder);
    // Some network file systems report no size at all.
    if (space.capacity == 0 || needed_bytes <= space.available) return;
    fail(ErrorCode::io,
         "{} needs {} MiB, and {} has {} MiB free; make room, or set HF_HOME to a folder on another disk", file.name,
         needed_bytes >> 20, folder.string(), space.available >> 20);
}

}  // namespace

void ensure_blob(const RemoteFile& file, Remote& remote, const Cache& cache, const Caller& caller) {
    const fs::path blob = cache.blob(file.checksum);
    const auto lock = cache.lock(file.checksum, caller);
    if (is_whole(blob, file)) return;

    const fs::path partial_path = blob.string() + ".incomplete";
    AppendFile partial(partial_path);
    if (partial.size() > file.size) partial.clear();
    check_room(blob.parent_path(), file, file.size - partial.size());
    while (true) {
        const bool is_resumed = partial.size() > 0;
        caller.report({file.name, partial.size(), file.size});
        remote.fetch(file, partial);
        const std::string checksum = checksum_of(partial, file, caller);
        if (checksum == file.checksum) break;
        if (!is_resumed) {
            fs::remove(partial_path);
            fail(ErrorCode::bad_file,
                 "{} arrived damaged: its checksum is {}, not {}; try again, or set HF_ENDPOINT to another server",
                 file.name, checksum, file.checksum);
        }
        caller.log(LogLevel::warning, fmt::format("the earlier part of {} was damaged; starting again", file.name));
        partial.clear();
    }
    partial.publish(blob);
}

}  // namespace qwenrt::hub
